#include "literal.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <keyway/ivalue.h>
#include <keyway/loops.h>
#include <keyway/ops.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace keyway::cli {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

class LiteralParser {
 public:
  explicit LiteralParser(std::string_view text) : text_(text) {}

  Literal whole() {
    Literal literal = item(0);
    if (skip_spaces() != text_.size()) reject("the end");
    return literal;
  }

 private:
  [[noreturn]] void reject(std::string_view expected) const {
    fail(ErrorCode::InvalidArgument, "Expected ", expected, " at column ", at_ + 1, " of ", text_.substr(0, 200));
  }
  size_t skip_spaces() { return at_ = std::min(text_.find_first_not_of(kSpaces, at_), text_.size()); }
  bool take(char letter) {
    const bool found = text_.substr(skip_spaces()).starts_with(letter);
    at_ += found ? 1 : 0;
    return found;
  }

  Literal item(size_t depth) {
    if (take('[')) return list(depth + 1);
    if (take('"') || take('\'')) {
      const size_t end = text_.find(text_[at_ - 1], at_);
      if (end == std::string_view::npos) reject("a closing quote for the string");
      const size_t start = std::exchange(at_, end + 1);
      return {.word = std::string(text_.substr(start, end - start))};
    }
    const std::string_view word = trimmed(text_.substr(at_, text_.find_first_of("[],", at_) - at_));
    if (word.empty()) reject("a value");
    at_ += word.size();
    return {.word = std::string(word)};
  }

  Literal list(size_t depth) {
    if (depth > kMaxNesting)
      fail(ErrorCode::Limit, "The list is nested too deeply: the limit is ", kMaxNesting, " levels.");
    Literal literal{.is_list = true};
    while (!take(']')) {
      literal.items.push_back(item(depth));
      if (take(']')) break;
      if (!take(',')) reject("',' or ']'");
    }
    return literal;
  }

  std::string_view text_;
  size_t at_ = 0;
};

// Reads the whole of `text`.
template <class T>
std::errc read_as(std::string_view text, T& value) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (end != text.data() + text.size()) return std::errc::invalid_argument;
  if constexpr (std::floating_point<T>) {
    // from_chars refuses a number that is too small as it does one that is too large, but that one just rounds.
    if (error == std::errc::result_out_of_range && absl::SimpleAtod(std::string(text), &value) && std::isfinite(value))
      return {};
  }
  return error;
}

struct Number {
  DTypeKind kind;
  std::optional<Scalar> value;    // nothing if it is beyond float64; a float if it is an integer beyond int64
  std::optional<uint64_t> large;  // an integer that only uint64 holds
};

std::optional<Number> read_complex(std::string_view text) {
  // The imaginary part starts at the last sign that is not an exponent's.
  size_t split = text.find_last_of("+-");
  if (split != std::string_view::npos && split > 0 && text[split - 1] == 'e')
    split = text.find_last_of("+-", split - 1);
  split = split == std::string_view::npos ? 0 : split;
  double real = 0;
  double imag = 0;
  const std::errc real_error = split == 0 ? std::errc() : read_as(trimmed(text.substr(0, split)), real);
  const std::errc imag_error = read_as(concat(text.substr(split, 1), trimmed(text.substr(split + 1))), imag);
  if (real_error == std::errc::invalid_argument || imag_error == std::errc::invalid_argument) return std::nullopt;
  if (real_error != std::errc() || imag_error != std::errc()) return Number{DTypeKind::Complex};
  return Number{DTypeKind::Complex, std::complex<double>(real, imag)};
}

std::optional<Number> read_number(std::string_view word) {
  const std::string lower = absl::AsciiStrToLower(std::string(trimmed(word)));
  const std::string_view text = lower;
  if (text == "true" || text == "false") return Number{DTypeKind::Bool, text == "true"};
  if (text.size() > 1 && text.ends_with('j')) return read_complex(text.substr(0, text.size() - 1));
  if (text.size() > 3 && text.starts_with('(') && text.ends_with("j)"))
    return read_complex(text.substr(1, text.size() - 3));
  int64_t integer = 0;
  const std::errc integer_error = read_as(text, integer);
  if (integer_error == std::errc()) return Number{DTypeKind::Integer, integer};
  double real = 0;
  const std::errc real_error = read_as(text, real);
  if (real_error == std::errc::invalid_argument) return std::nullopt;
  Number number{integer_error == std::errc::invalid_argument ? DTypeKind::Floating : DTypeKind::Integer};
  if (real_error == std::errc()) number.value = real;
  if (uint64_t large = 0; read_as(text, large) == std::errc()) number.large = large;
  return number;
}

bool is_beyond_int64(const Number& number) {
  return number.kind == DTypeKind::Integer && (!number.value || number.value->dtype() != DType::Int64);
}

void flatten(const Literal& literal, ListRef<int64_t> sizes, std::vector<std::string_view>& words) {
  if (literal.is_list == sizes.empty() || (literal.is_list && std::cmp_not_equal(literal.items.size(), sizes[0]))) {
    fail(ErrorCode::ShapeMismatch, "The lists of a tensor must have one length at each depth, and these are ragged.");
  }
  if (!literal.is_list) words.push_back(literal.word);
  for (const Literal& item : literal.items) flatten(item, sizes.subspan(1), words);
}

// A float such as 1.5e3 as the digits of the same integer. Nothing if it is not whole, or has too many digits for any.
std::optional<std::string> as_integer_text(std::string_view word) {
  std::string digits = absl::AsciiStrToLower(std::string(trimmed(word)));
  const size_t letter = std::min(digits.find('e'), digits.size());
  int32_t exponent = 0;
  if (letter != digits.size() && read_as(std::string_view(digits).substr(letter + 1), exponent) != std::errc())
    return std::nullopt;
  digits.resize(letter);
  int64_t zeros = exponent;
  if (const size_t point = digits.find('.'); point != std::string::npos) {
    digits.erase(point, 1);
    zeros -= static_cast<int64_t>(digits.size() - point);
  }
  if (digits.find_first_not_of("+-0") == std::string::npos) return "0";
  for (; zeros < 0 && digits.ends_with('0'); ++zeros) digits.pop_back();
  if (zeros < 0 || zeros > 20) return std::nullopt;
  return digits.append(static_cast<size_t>(zeros), '0');
}

// For an integer dtype, a number is read from its digits, since a float64 on the way could change it.
std::optional<Number> read_exactly(const Number& number, std::string_view word) {
  if (number.kind == DTypeKind::Complex) {  // whose digits are not read, so its real part must be far from any doubt
    return number.value && std::abs(number.value->to<double>()) < 0x1p32 ? std::optional(number) : std::nullopt;
  }
  if (number.kind != DTypeKind::Floating) return number;
  const std::optional<std::string> digits = as_integer_text(word);
  return digits ? read_number(*digits) : std::nullopt;
}

void store(const Number& given, std::string_view word, DType dtype, std::byte* element) {
  if (!is_convertible(dtype)) detail::fail_no_arithmetic(dtype);
  const bool whole = kind_of(dtype) <= DTypeKind::Integer;
  const std::optional<Number> number = whole ? read_exactly(given, word) : given;
  if (number && number->large && (dtype == DType::UInt64 || (dtype > DType::Float16 && !is_storage_dtype(dtype))))
    return find_converter(dtype, DType::UInt64)(element, 0, &*number->large, 0, 1);
  if (!number || !number->value || !number->value->fits(dtype) || (whole && is_beyond_int64(*number))) {
    fail(ErrorCode::InvalidArgument, word.substr(0, 200), " is not a value of ", dtype, ".",
         given.value ? concat(" Name a dtype that holds it, as in ",
                              given.kind == DTypeKind::Complex ? "complex128" : "float64", ":[...].")
                     : "");
  }
  find_converter(dtype, number->value->dtype())(element, 0, number->value->data(), 0, 1);
}

}  // namespace

Literal parse_literal(std::string_view text) { return LiteralParser(text).whole(); }

bool is_number(std::string_view word) { return read_number(word).has_value(); }

std::optional<Scalar> parse_scalar(std::string_view word) {
  const std::optional<Number> number = read_number(word);
  if (!number) return std::nullopt;
  if (!number->value || is_beyond_int64(*number)) {
    fail(ErrorCode::InvalidArgument, word.substr(0, 200), " is out of the range of ",
         number->kind == DTypeKind::Integer ? "int64." : "float64.");
  }
  return number->value;
}

Tensor literal_tensor(const Literal& literal, std::optional<DType> dtype) {
  std::vector<int64_t> sizes;
  for (const Literal* first = &literal; first != nullptr && first->is_list;
       first = first->items.empty() ? nullptr : first->items.data()) {
    sizes.push_back(static_cast<int64_t>(first->items.size()));
  }
  std::vector<std::string_view> words;
  flatten(literal, sizes, words);

  std::vector<Number> numbers;
  DTypeKind kind = words.empty() ? DTypeKind::Floating : DTypeKind::Bool;
  for (const std::string_view word : words) {
    const std::optional<Number> number = read_number(word);
    if (!number)
      fail(ErrorCode::InvalidArgument, "'", word.substr(0, 200), "' is not a number. Put commas between numbers.");
    kind = std::max(kind, numbers.emplace_back(*number).kind);
  }
  constexpr DType kDefaults[] = {DType::Bool, DType::Int64, DType::Float32, DType::Complex64};
  const DType chosen = dtype.value_or(kDefaults[static_cast<size_t>(kind)]);
  Tensor tensor = Tensor::allocate({.sizes = ListRef<int64_t>(sizes), .strides = contiguous_strides(sizes)}, chosen);
  auto* element = static_cast<std::byte*>(tensor.raw_data());
  for (size_t i = 0; i < numbers.size(); ++i, element += element_size(chosen))
    store(numbers[i], words[i], chosen, element);
  return tensor;
}

}  // namespace keyway::cli
