// The built-in operators. Each operator's function is a call through the dispatcher; docs/operators.md has the rules.
// pow, square, add, mul, sum_to_size and equal need a backend's plugin. The others work on every backend that can
// allocate and copy.
#pragma once

#include <keyway/meta.h>
#include <keyway/scalar.h>
#include <keyway/tensor.h>

#include <iosfwd>
#include <optional>
#include <string>

namespace keyway {

// Returns a new tensor with `self` to the power `exponent`, element by element. The operands are broadcast and
// promoted, and integers wrap. A negative Scalar exponent is an error where the result is an integer. It needs the
// backend's plugin. docs/operators.md has the special values and the error bounds.
KEYWAY_API Tensor pow(const Tensor& self, const Tensor& exponent);
KEYWAY_API Tensor pow(const Tensor& self, const Scalar& exponent);
KEYWAY_API Tensor pow(const Scalar& self, const Tensor& exponent);
// As pow, but writes the result into `out`, converted to its dtype, and returns `out`, which may overlap the inputs. An
// `out` with no elements is resized. Any other wrong shape is an error, as are elements that overlap each other, and a
// lower DTypeKind than the result's.
KEYWAY_API Tensor pow_out(const Tensor& self, const Tensor& exponent, const Tensor& out);
KEYWAY_API Tensor pow_out(const Tensor& self, const Scalar& exponent, const Tensor& out);
KEYWAY_API Tensor pow_out(const Scalar& self, const Tensor& exponent, const Tensor& out);
// As pow, but writes the result into `self` and returns `self`. It is an error if the result has another shape or a
// higher DTypeKind, or if elements of `self` overlap each other.
KEYWAY_API Tensor pow_(const Tensor& self, const Tensor& exponent);
KEYWAY_API Tensor pow_(const Tensor& self, const Scalar& exponent);

// Returns a new tensor with the square of each element, of the dtype of `self`, but int64 for bool. Integers wrap. It
// needs the backend's plugin.
KEYWAY_API Tensor square(const Tensor& self);
// As square, but writes the result into `out` and returns `out`. The rules for `out` are those of pow_out.
KEYWAY_API Tensor square_out(const Tensor& self, const Tensor& out);
// Squares each element of `self` in place, and returns `self`. It is an error if `self` holds bools, or if its elements
// overlap each other.
KEYWAY_API Tensor square_(const Tensor& self);

// Returns a new tensor with `self + other`, element by element. The operands are broadcast and promoted, and integers
// wrap. It needs the backend's plugin.
KEYWAY_API Tensor add(const Tensor& self, const Tensor& other);
KEYWAY_API Tensor add(const Tensor& self, const Scalar& other);
// Returns a new tensor with `self * other`, element by element. The operands are broadcast and promoted, and integers
// wrap. It needs the backend's plugin.
KEYWAY_API Tensor mul(const Tensor& self, const Tensor& other);
KEYWAY_API Tensor mul(const Tensor& self, const Scalar& other);
// Undoes broadcasting: returns a new tensor of shape `size`, summed over the dimensions along which that shape would be
// repeated. It is an error if `size` does not broadcast to the shape of `self`. Bools and integers other than uint64
// are summed as int64. It needs the backend's plugin.
KEYWAY_API Tensor sum_to_size(const Tensor& self, ListRef<int64_t> size);

// Whether the tensors have the same shape, dimension names and numbers, compared exactly whatever the dtypes. It does
// not broadcast. NaN differs from itself, and -0 equals +0. It needs the backend's plugin, and is an error on Meta.
KEYWAY_API bool equal(const Tensor& self, const Tensor& other);

// Returns a new tensor of shape `size`. A dense one is contiguous and uninitialized; a sparse one stores no values.
KEYWAY_API Tensor empty(ListRef<int64_t> size, TensorOptions options = {});
// Writes the values of `src` into `self`, and returns `self`. `src` may be on any device and may overlap `self`. It is
// broadcast, and converted as cast() does. It is an error if `src` does not broadcast to `self`, if elements of `self`
// overlap each other, if the dtypes differ and either is not convertible, or if only `src` is on Meta.
KEYWAY_API Tensor copy_(const Tensor& self, const Tensor& src);
// Writes the values of `src` into `self`, for use inside a kernel. The destination comes first. As with `copy_`, `src`
// may be on any device and may overlap `self`, is broadcast and converted, and the errors are the same. `self` is never
// resized.
//
// Unlike `copy_`, it goes straight to the backends' kernel and increases no version. No layer sees it, so it is not
// traced, copies no names and records nothing for a gradient. Use it to fill a kernel's own result or temporary, or an
// argument that the schema marks as written. Elsewhere use `copy_`, or Autograd cannot tell that `self` has changed.
KEYWAY_API void copy_values(const Tensor& self, const Tensor& src);
// Returns `self` with the dtype and device that `options` sets; what it leaves unset stays as it is. The result is
// `self` itself if it already is what the options ask for, and otherwise a copy, converted as cast() does.
KEYWAY_API Tensor to(const Tensor& self, TensorOptions options);
// Sets every element of `self` to `value`, and returns `self`. It is an error if the dtype cannot stand for the value,
// or if elements of `self` overlap each other.
KEYWAY_API Tensor fill_(const Tensor& self, const Scalar& value);
// Gives `self` the shape `size` in place, and returns `self`. With a new shape the tensor becomes contiguous. Its
// storage keeps its bytes, and grows if need be; the new bytes are uninitialized.
KEYWAY_API Tensor resize_(const Tensor& self, ListRef<int64_t> size);
// As `resize_`, with the shape of `the_template`.
KEYWAY_API Tensor resize_as_(const Tensor& self, const Tensor& the_template);

// Returns a view that shares the storage of `self`, with the given sizes and strides. Strides and `storage_offset` are
// in elements. The offset counts from the start of the storage, and is that of `self` if unset. A view that reaches
// outside the storage is an error.
KEYWAY_API Tensor as_strided(const Tensor& self, ListRef<int64_t> size, ListRef<int64_t> stride,
                             std::optional<int64_t> storage_offset = {});
// Returns a view that shares the storage of `self`, with two dimensions swapped. A negative dimension counts from the
// end, and one out of range is an error.
KEYWAY_API Tensor transpose(const Tensor& self, int64_t dim0, int64_t dim1);
// Returns a view that shares the storage of `self`, repeated to the shape `size` with strides of 0. -1 keeps a size.
// Only a size of 1 can change, and new dimensions go in front; anything else is an error.
KEYWAY_API Tensor expand(const Tensor& self, ListRef<int64_t> size);

namespace detail {
KEYWAY_API Tensor host_tensor(const void* values, size_t count, DType dtype, ListRef<int64_t> size);
}

// Returns a CPU tensor of shape `size` with a copy of `values`, in row-major order. It is an error unless they fill the
// shape exactly.
template <Element T>
Tensor tensor(ListRef<T> values, ListRef<int64_t> size) {
  return detail::host_tensor(values.data(), values.size(), kDTypeOf<T>, size);
}
// Returns a CPU tensor of one dimension with a copy of `values`.
template <Element T>
Tensor tensor(ListRef<T> values) {
  return tensor<T>(values, {static_cast<int64_t>(values.size())});
}

// Returns describe() of the tensor and then its values, if it has any, which are read from whatever device it is on. A
// tensor with more than 1,000 shows those at the ends of each dimension.
KEYWAY_API std::string to_string(const Tensor& tensor);
// Writes `to_string(tensor)` to `stream`.
KEYWAY_API std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace keyway
