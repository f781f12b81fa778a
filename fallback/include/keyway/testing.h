// Comparing and making tensors in tests, with any framework. <keyway/catch2.h> builds on this.
#pragma once

#include <keyway/ivalue.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace keyway::testing {

// A floating or complex number is close to the expected one if it is within `ulps` units in that one's last place, or
// within `atol + rtol * |expected|`. NaN is close to NaN, and an infinity only to itself. With neither rtol nor atol, a
// real zero must have the right sign. Integers and bools must always be equal.
struct Tolerance {
  double ulps = 0;
  double rtol = 0;
  // Unset, it is rtol times a typical size of the expected tensor's elements: the lower quartile of the distinct
  // nonzero ones. That allows for a sum whose terms cancel, whatever the scale of the data.
  std::optional<double> atol{};
};

// Enough for sums of some thousands of terms in another order. Its `rtol` is 1e-10 for float64, 1e-4 for float32, 2e-3
// for float16 and 1.6e-2 for bfloat16, and the same for the complex dtypes. An 8-bit float may be 1 ULP out.
KEYWAY_API Tolerance default_tolerance(DType dtype);

// How they differ, if they do: in kind, shape or dtype, or else the worst element, its index and how many are not
// close. It looks inside lists, tuples and dicts. Tensors may be on any devices. Without a tolerance, each dtype has
// its default.
KEYWAY_API std::optional<std::string> find_difference(const IValue& got, const IValue& expected,
                                                      std::optional<Tolerance> tolerance = {});

// The same values for the same seed, on any device and in any release. Floats are normally distributed, as are both
// parts of a complex number. Integers are spread evenly over -9 to 9, or 0 to 9 if unsigned.
KEYWAY_API Tensor random_tensor(ListRef<int64_t> sizes, TensorOptions options = {}, uint64_t seed = 0);

// How a dense tensor's elements lie in its storage.
enum class Arrangement : uint8_t {
  Contiguous,
  Transposed,  // the order of its dimensions is reversed
  Strided,     // there is a gap after each element
  Offset,      // contiguous, but it begins one element into its storage, so it is not aligned for vectors
};
KEYWAY_API std::string_view to_string(Arrangement arrangement);

// A copy with the same values, on the same device. Every byte of its storage that is not an element's is 0xff.
KEYWAY_API Tensor arranged(const Tensor& tensor, Arrangement arrangement);

// "ShapeMismatch"
KEYWAY_API std::string_view name_of(ErrorCode code);

// The dtypes with arithmetic, and the others.
KEYWAY_API std::vector<DType> arithmetic_dtypes();
KEYWAY_API std::vector<DType> storage_dtypes();
// The CPU, and each device of each loaded backend whose driver works. Of a backend that does not count its devices, the
// current one.
KEYWAY_API std::vector<Device> usable_devices();

}  // namespace keyway::testing
