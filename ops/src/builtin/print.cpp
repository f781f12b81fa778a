// Tensors as text.
#include <keyway/ops.h>
#include <keyway/sparse.h>

#include <array>
#include <charconv>
#include <ostream>

namespace keyway {
namespace {

constexpr int64_t kMostValues = 1000;
constexpr int64_t kAtEachEnd = 3;

// The fewest digits that read back as the same T, or the bits of what is not read as a number.
template <class T>
std::string number_text(T value) {
  if constexpr (std::same_as<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (detail::Inconvertible<T>) {
    constexpr std::string_view kDigits = "0123456789abcdef";
    return concat("0x", kDigits[value.bits / 16], kDigits[value.bits % 16]);
  } else if constexpr (Float8Number<T>) {  // so few digits tell these apart that the fewest would mislead
    return concat(cast<double>(value));
  } else if constexpr (ComplexNumber<T>) {
    const std::string imag = number_text(value.imag);
    return concat(number_text(value.real), imag.starts_with('-') ? "" : "+", imag, "j");
  } else if constexpr (std::same_as<T, float> || ShortFloat<T>) {
    const auto exact = cast<double>(value);
    double rounded = exact;
    for (int digits = 1; digits <= 9; ++digits) {
      std::array<char, 32> text{};
      std::from_chars(text.begin(),
                      std::to_chars(text.begin(), text.end(), exact, std::chars_format::general, digits).ptr, rounded);
      // A whole number is shown whole: 65504 is not 65500.
      if (cast<double>(cast<T>(rounded)) == exact &&
          (rounded == exact || std::abs(exact) < 10 || std::abs(exact) > 0x1p24 || std::trunc(exact) != exact))
        break;
    }
    return concat(rounded);
  } else {
    return concat(value);
  }
}

class Printer {
 public:
  explicit Printer(const Tensor& tensor) : tensor_(tensor), elide_(tensor.numel() > kMostValues) {}

  void print(std::string& text, size_t dim, int64_t offset) {
    const size_t rank = tensor_.sizes().size();
    if (dim == rank) return print_element(text, offset);
    const int64_t size = tensor_.sizes()[dim];
    const std::string separator = dim + 1 == rank ? ", " : concat(",\n", std::string(dim + 1, ' '));
    text += '[';
    for (int64_t i = 0; i < size; ++i) {
      if (i > 0) text += separator;
      if (printed_ >= kMostValues) {  // with many dimensions, even the ends are too many
        text += "...";
        break;
      }
      if (elide_ && i == kAtEachEnd && size > 2 * kAtEachEnd) {
        text += "..." + separator;
        i = size - kAtEachEnd;
      }
      print(text, dim + 1, offset + (i * tensor_.strides()[dim]));
    }
    text += ']';
  }

 private:
  void print_element(std::string& text, int64_t offset) {
    ++printed_;
    text += detail::visit_any_dtype(tensor_.dtype(), [&]<class T>(std::type_identity<T>) {
      T value{};
      copy_bytes(&value, Device(), tensor_.data<T>() + offset, tensor_.device(), sizeof value);
      return number_text(detail::load_element<T>(&value));
    });
  }

  const Tensor& tensor_;
  bool elide_;
  int64_t printed_ = 0;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  std::string text = describe(tensor);
  if (tensor.defined() && tensor.impl_as<SparseImpl>() != nullptr) {
    return concat(text, "\nindices: ", sparse_indices(tensor), "\nvalues: ", SparseImpl::of(tensor).values());
  }
  if (!tensor.defined() || !tensor.has_storage() || tensor.device().is_meta()) return text;
  if (tensor.numel() == 0) return text + "\n[]";
  text += '\n';
  Printer(tensor).print(text, 0, 0);
  return text;
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) { return stream << to_string(tensor); }

}  // namespace keyway
