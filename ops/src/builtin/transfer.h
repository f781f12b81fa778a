// Moving the elements of a strided tensor with nothing but a backend's copies of bytes.
#pragma once

#include <keyway/tensor.h>

#include <vector>

namespace keyway::detail {

// A plan of copies that together move each element of `from` to the same index of `to`, and touch no other byte. They
// have one dtype and one shape, with elements. One is on a device, and the other is on the CPU or is another storage
// of that device.
class Transfer {
 public:
  Transfer(Tensor to, Tensor from);

  // How many copies the backend will be asked for.
  int64_t count() const;
  void run() const;

 private:
  // The strides are in bytes.
  struct Dim {
    int64_t size = 1;
    int64_t to = 0;
    int64_t from = 0;
  };

  void find_dims(const Tensor& on_device);
  void choose_rows_and_planes();
  // The planes from `first_plane` on, at every plane_step_, of the rows that begin at those addresses.
  void copy_once(std::byte* to, const std::byte* from, int64_t first_plane) const;

  Tensor to_;
  Tensor from_;
  // Each copy has `width_` bytes to a row. With no pitched copy, there is one row and one plane.
  int64_t width_;
  Dim rows_;
  Dim planes_;
  // A pitched copy needs its planes to be a whole number of rows apart. Where they are not, it takes every Nth one.
  int64_t plane_step_ = 1;
  std::vector<Dim> others_;  // innermost first; these are loops on the host
};

}  // namespace keyway::detail
