#include "stable_values.h"

#include <absl/cleanup/cleanup.h>
#include <keyway/container_traits.h>

#include <bit>

#include "tensors.h"

namespace keyway::pytorch {
namespace {

using Kind = Type::Kind;
using Value = IValue::Kind;

// An int is packed as two halves, since a float holds only 53 bits.
constexpr int64_t kHalf = int64_t{1} << 32U;

const Type& packed_type() {
  static const Type kType{.kind = Kind::List, .name = {}, .items = {Type{.kind = Kind::Float}}};
  return kType;
}

IValue unpacked(ListRef<double> parts) {
  if (parts.size() == 3) {
    if (parts[0] == 0) return parts[1] != 0;
    if (parts[0] == 1) return (static_cast<int64_t>(parts[1]) * kHalf) + static_cast<int64_t>(parts[2]);
    if (parts[0] == 2) return parts[1];
    if (parts[0] == 3) return std::complex<double>(parts[1], parts[2]);
  }
  fail_unnamed(ErrorCode::TypeMismatch, "A number was not packed as keyway.torch packs it.");
}

std::vector<double> packed(const IValue& number) {
  if (number.kind() == Value::Bool) return {0, number.to<bool>() ? 1.0 : 0.0, 0};
  if (number.kind() == Value::Float) return {2, number.to<double>(), 0};
  if (number.kind() == Value::Complex)
    return {3, number.to<std::complex<double>>().real(), number.to<std::complex<double>>().imag()};
  const auto [high, low] = std::div(number.to<int64_t>(), kHalf);
  return {1, static_cast<double>(high), static_cast<double>(low)};
}

}  // namespace

IValue WordReader::take(const Type& type, Word word, bool is_written) {
  try {
    return convert(type, word, is_written);
  } catch (...) {
    if (!failure_) failure_ = std::current_exception();
    return {};
  }
}

IValue WordReader::convert(const Type& type, Word word, bool is_written) {
  switch (type.kind) {
    case Kind::Tensor: return from_torch(std::bit_cast<TorchTensor*>(word), is_written);
    case Kind::Bool: return static_cast<uint8_t>(word) != 0;
    case Kind::Float: return std::bit_cast<double>(word);
    case Kind::DType: return to_dtype(static_cast<int32_t>(word));
    case Kind::Layout: return to_layout(static_cast<int32_t>(word));
    case Kind::Device: return to_device(std::bit_cast<TorchDevice>(word));
    case Kind::Scalar:
    case Kind::Complex: return unpacked(convert(packed_type(), word, false).to<std::vector<double>>());
    case Kind::String: {
      auto* text = std::bit_cast<TorchString*>(word);
      const absl::Cleanup release = [&] { abi().delete_string.succeeds(text); };
      return std::string_view(abi().string_data(text), abi().string_length(text));
    }
    case Kind::Optional: {
      const std::unique_ptr<Word> held(std::bit_cast<Word*>(word));
      return held ? convert(type.items[0], *held, is_written) : IValue();
    }
    case Kind::List: {
      auto* words = std::bit_cast<TorchList*>(word);
      const absl::Cleanup release = [&] { abi().delete_list.succeeds(words); };
      std::vector<IValue> items(abi().list_size(words));
      for (size_t i = 0; i < items.size(); ++i) {
        Word item = 0;
        abi().list_item(words, i, &item);
        items[i] = take(type.items[0], item, is_written);
      }
      return list(items);
    }
    default: return std::bit_cast<int64_t>(word);  // an int, a DeviceIndex or a MemoryFormat
  }
}

Word to_word(const Type& type, IValue value, bool must_be_contiguous) {
  switch (type.kind) {
    case Kind::Tensor: return std::bit_cast<Word>(to_torch(std::move(value).to<Tensor>(), must_be_contiguous));
    case Kind::Bool: return value.to<bool>() ? 1 : 0;
    case Kind::Float: return std::bit_cast<Word>(value.to<double>());
    case Kind::DType: return static_cast<Word>(number_of(value.to<DType>()));
    case Kind::Layout: return static_cast<Word>(number_of(value.to<Layout>()));
    case Kind::Device: return std::bit_cast<Word>(number_of(value.to<Device>()));
    case Kind::Scalar:
    case Kind::Complex: return to_word(packed_type(), packed(value), false);
    case Kind::String: {
      const auto text = value.to<std::string_view>();
      TorchString* handle = nullptr;
      abi().new_string(text.data(), text.size(), &handle);
      return std::bit_cast<Word>(handle);
    }
    case Kind::Optional:
      if (value.is_none()) return 0;
      return std::bit_cast<Word>(new Word(to_word(type.items[0], std::move(value), must_be_contiguous)));
    case Kind::List: {
      std::vector<IValue> items(value.size());
      for (size_t i = 0; i < items.size(); ++i) items[i] = value.at(i);
      value = {};  // so that each item may be the only handle to its tensor
      TorchList* words = nullptr;
      abi().new_list(items.size(), &words);
      for (IValue& item : items) abi().append(words, to_word(type.items[0], std::move(item), must_be_contiguous));
      return std::bit_cast<Word>(words);
    }
    default: return std::bit_cast<Word>(value.to<int64_t>());
  }
}

}  // namespace keyway::pytorch
