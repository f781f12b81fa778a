// The C interface's values.
#include <memory>

#include "c_api/c_errors.h"

using namespace keyway;
using detail::array_of;
using detail::caught;
using detail::device_of;
using detail::given;
using detail::made;
using detail::to_c;
using detail::value_of;
using Kind = IValue::Kind;

static_assert(sizeof(KwValue) == sizeof(IValue) && std::endian::native == std::endian::little);
static_assert(Kind{KEYWAY_TENSOR} == Kind::Tensor && Kind{KEYWAY_OPAQUE} == Kind::Opaque &&
              Layout{KEYWAY_SPARSE} == Layout::Sparse && Layout{KEYWAY_OPAQUE_LAYOUT} == Layout::Opaque);
static_assert(DType{KEYWAY_FLOAT32} == DType::Float32 && KEYWAY_COMPLEX128 + 1 == kDTypeCount);
static_assert(DType{KEYWAY_FLOAT8_E5M2FNUZ} == DType::Float8E5M2FNUZ && KEYWAY_FLOAT4_E2M1FN_X2 + 1 == kAllDTypeCount);

namespace {

DType dtype_of(int32_t dtype) {
  if (static_cast<size_t>(dtype) >= kAllDTypeCount) fail(ErrorCode::InvalidArgument, dtype, " is not a dtype.");
  return static_cast<DType>(dtype);
}

Geometry geometry_of(const KwTensor& tensor) {
  if (tensor.rank < 0) fail(ErrorCode::InvalidArgument, "A tensor cannot have ", tensor.rank, " dimensions.");
  const ListRef<int64_t> sizes = array_of<const int64_t>(tensor.sizes, static_cast<size_t>(tensor.rank), "the sizes");
  return {.sizes = sizes,
          .strides = tensor.strides != nullptr ? Dims(ListRef<int64_t>(tensor.strides, sizes.size()))
                                               : contiguous_strides(sizes)};
}

}  // namespace

KwError* keyway_value_copy(const KwValue* from, KwValue* to) {
  return made(to, [&] { return value_of(from); });
}

void keyway_value_clear(KwValue* value) { *reinterpret_cast<IValue*>(value) = IValue(); }

KwError* keyway_read_complex(const KwValue* value, double parts[2]) {
  return caught([&] {
    const auto number = value_of(value).to<std::complex<double>>();
    given(parts, "the output") = number.real();
    parts[1] = number.imag();
  });
}

KwError* keyway_read_string(const KwValue* value, const char** text, size_t* length) {
  return caught([&] {
    const auto letters = value_of(value).to<std::string_view>();
    std::tie(given(text, "the output"), given(length, "the output")) = std::pair(letters.data(), letters.size());
  });
}

KwError* keyway_read_tensor(const KwValue* value, KwTensor* tensor) {
  return caught([&] {
    const Tensor& self = value_of(value).to<Tensor>();
    given(tensor, "the output") = {.data = self.device().is_meta() ? nullptr : self.raw_data(),
                                   .device = to_c(self.device()),
                                   .dtype = static_cast<int32_t>(self.dtype()),
                                   .rank = static_cast<int32_t>(self.dim()),
                                   .sizes = self.sizes().data(),
                                   .strides = self.strides().data()};
  });
}

KwError* keyway_read_options(const KwValue* value, KwOptions* options) {
  return caught([&] {
    const IValue& boxed = value_of(value);
    const TensorOptions read = boxed.kind() == Kind::Device ? boxed.to<Device>() : boxed.to<TensorOptions>();
    given(options, "the output") = {.dtype = read.has_dtype() ? static_cast<int32_t>(read.dtype()) : -1,
                                    .layout = read.has_layout() ? static_cast<int32_t>(read.layout()) : -1,
                                    .device = read.has_device() ? to_c(read.device()) : KwDevice{-1, -1}};
  });
}

KwError* keyway_read_count(const KwValue* value, size_t* count) {
  return caught(
      [&] { given(count, "the output") = value_of(value).size() * (value_of(value).kind() == Kind::Dict ? 2 : 1); });
}

KwError* keyway_read_item(const KwValue* value, size_t index, KwValue* to) {
  return made(to, [&] {
    const IValue& items = value_of(value);
    if (items.kind() != Kind::Dict) return items.at(index);
    return index % 2 == 0 ? items.key_at(index / 2) : items.at(index / 2);
  });
}

KwError* keyway_make_complex(double real, double imaginary, KwValue* to) {
  return made(to, [&] { return std::complex<double>(real, imaginary); });
}

KwError* keyway_make_string(const char* text, size_t length, KwValue* to) {
  return made(to, [&] { return std::string_view(array_of<const char>(text, length, "the text").data(), length); });
}

KwError* keyway_make_device(KwDevice device, KwValue* to) {
  return made(to, [&] { return device_of(device); });
}

KwError* keyway_make_options(const KwOptions* options, KwValue* to) {
  return made(to, [&] {
    const auto [dtype, layout, device] = given(options, "the options");
    if (layout < -1 || layout > static_cast<int32_t>(Layout::Opaque))
      fail(ErrorCode::InvalidArgument, layout, " is not a layout.");
    TensorOptions result;
    if (dtype != -1) result = result.dtype(dtype_of(dtype));
    if (layout != -1) result = result.layout(static_cast<Layout>(layout));
    return device.type != -1 ? result.device(device_of(device)) : result;
  });
}

KwError* keyway_make_items(int32_t kind, const KwValue* items, size_t count, KwValue* to) {
  return made(to, [&] {
    const Args all = array_of<const IValue>(items, count, "the items");
    if (kind == KEYWAY_LIST || kind == KEYWAY_TUPLE) return kind == KEYWAY_LIST ? list(all) : tuple(all);
    if (kind != KEYWAY_DICT || count % 2 != 0)
      fail(ErrorCode::InvalidArgument, count, " items cannot make a value of kind ", kind, ".");
    std::vector<std::pair<IValue, IValue>> entries;
    for (size_t i = 0; i < count; i += 2) entries.emplace_back(all[i], all[i + 1]);
    return dict(entries);
  });
}

KwError* keyway_make_tensor(const KwTensor* tensor, void (*release)(void*), void* context, KwValue* to) {
  return made(to, [&] {
    const KwTensor& asked = given(tensor, "the tensor");
    if (asked.data == nullptr && release == nullptr)
      return Tensor::allocate(geometry_of(asked), dtype_of(asked.dtype), device_of(asked.device));
    return Tensor::wrap({.data = asked.data, .release = release, .context = context}, geometry_of(asked),
                        dtype_of(asked.dtype), device_of(asked.device));
  });
}

KwError* keyway_make_read_only_tensor(const KwTensor* tensor, void (*release)(void*), void* context, KwValue* to) {
  return made(to, [&] {
    const KwTensor& asked = given(tensor, "the tensor");
    return Tensor::wrap_read_only({.data = asked.data, .release = release, .context = context}, geometry_of(asked),
                                  dtype_of(asked.dtype), device_of(asked.device));
  });
}

KwError* keyway_is_read_only(const KwValue* tensor, int32_t* read_only) {
  return caught([&] { given(read_only, "the output") = value_of(tensor).to<Tensor>().is_read_only() ? 1 : 0; });
}
