#include <keyway/error.h>

#include <array>
#include <charconv>

namespace keyway {
namespace {

bool continues_utf8(char byte) { return (static_cast<uint8_t>(byte) & 0xc0U) == 0x80U; }

// The end of a message says what to do, so it is the middle that goes.
std::string shorten(std::string_view message) {
  if (message.size() <= kMaxMessageBytes) return std::string(message);
  constexpr std::string_view kGap = " ... ";
  size_t head = kMaxMessageBytes * 3 / 4;
  size_t tail = message.size() - (kMaxMessageBytes - head - kGap.size());
  while (head > 0 && continues_utf8(message[head])) --head;
  while (tail < message.size() && continues_utf8(message[tail])) ++tail;
  return concat(message.substr(0, head), kGap, message.substr(tail));
}

}  // namespace

Error::Error(ErrorCode code, std::string_view message) : std::runtime_error(shorten(message)), code_(code) {}
Error::~Error() = default;

std::string detail::float_to_string(double value) {
  std::array<char, 32> buffer{};
  std::string text(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), value).ptr);
  if (text == "-nan") return "nan";
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string detail::join_parts(std::initializer_list<MessagePart> parts) {
  std::string text;
  for (const MessagePart& part : parts) part.append(text, part.value);
  return text;
}

void detail::throw_error(ErrorCode code, std::initializer_list<MessagePart> parts) {
  throw Error(code, join_parts(parts));
}

}  // namespace keyway
