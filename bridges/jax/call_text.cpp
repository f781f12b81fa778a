#include "call_text.h"

#include <absl/strings/escaping.h>
#include <keyway/call.h>
#include <keyway/container_traits.h>

#include <algorithm>
#include <bit>
#include <forward_list>
#include <locale>
#include <mutex>
#include <sstream>
#include <unordered_map>

namespace keyway::jax {

class Call::Reader {
 public:
  explicit Reader(std::string_view text) : words_(std::string(text)) { words_.imbue(std::locale::classic()); }

  detail::BridgedOp op() {
    if (const auto version = next<int>(); version != 1)
      fail(ErrorCode::InvalidArgument, "This call from JAX is in format ", version, ", which needs a newer Keyway.");
    const OperatorHandle found = find_op(next<std::string>());
    return {found, next<size_t>()};
  }

  bool is_at_end() { return (words_ >> std::ws).eof(); }

  Value value(size_t depth = 0) {
    switch (next<char>()) {
      case 'n': return {};
      case 'b': return {.constant = next<bool>()};
      case 'i': return {.constant = next<int64_t>()};
      case 'f': return {.constant = real()};
      case 'c': return {.constant = std::complex<double>{real(), real()}};
      case 's': return {.constant = absl::HexStringToBytes(next<std::string>().substr(1))};
      case 'o': return {.constant = TensorOptions()};
      case 't': return {.source = Value::Source::Tensor};
      case 'z': return {.source = Value::Source::Size};
      case 'r': return {.source = Value::Source::Number};
      case 'l': return list_of(next<size_t>(), depth + 1);
      default: fail_malformed();
    }
  }

 private:
  [[noreturn]] void fail_malformed() const {
    fail(ErrorCode::InvalidArgument, "This is not a call that keyway.jax has written: ", words_.str());
  }

  template <class T>
  T next() {
    T word{};
    if (!(words_ >> word)) fail_malformed();
    return word;
  }
  double real() { return std::bit_cast<double>(next<int64_t>()); }

  Value list_of(size_t count, size_t depth) {
    if (depth > kMaxNesting) fail_malformed();
    Value all{.source = Value::Source::List};
    std::vector<IValue> constants;
    while (all.items.size() < count) {
      if (all.items.emplace_back(value(depth)).source == Value::Source::Constant)
        constants.push_back(all.items.back().constant);
    }
    return constants.size() == count ? Value{.constant = list(constants)} : all;
  }

  std::istringstream words_;
};

Call::Call(Reader&& reader) : op_(reader.op()) {
  for (const Argument& declared : op_.schema().arguments) {
    // The operator may have gained arguments with defaults since the call was saved.
    Value value =
        reader.is_at_end() && declared.default_value ? Value{.constant = *declared.default_value} : reader.value();
    if (value.source == Value::Source::Constant) convert(arguments_.size(), value.constant);
    arguments_.push_back(std::move(value));
    is_written_.push_back(op_.order() == 0 && declared.type.writes());
  }
  if (!reader.is_at_end())
    fail(ErrorCode::InvalidArgument, "JAX compiled a call with more arguments than this has: ", op().schema());
}

const Call& Call::find(std::string_view text) {
  struct Known {
    const Call* call = nullptr;
    uint64_t version = 0;  // of the definitions, when it was read
  };
  static std::mutex mutex;
  static auto& known = *new std::unordered_map<std::string_view, Known>;
  static auto& texts = *new std::forward_list<std::string>;
  const uint64_t version = detail::definitions_version().load(std::memory_order_acquire);
  const std::lock_guard lock(mutex);
  auto found = known.find(text);
  if (found == known.end()) found = known.try_emplace(texts.emplace_front(text)).first;
  Known& entry = found->second;
  // A call that is replaced is not freed, since another thread may be running it.
  if (entry.call == nullptr || (entry.version != version && find_op(entry.call->op().name()) != entry.call->op()))
    entry.call = new Call(Reader(text));
  entry.version = version;
  return *entry.call;
}

void Call::convert(size_t index, IValue& value) const {
  const Type& type = op_.schema().arguments[index].type;
  if (!type.accepts(value)) value = detail::converted_for(type, value).value_or(value);
}

IValue Call::value_for_call(const Value& value, bool is_written, CallBuffers& buffers) {
  switch (value.source) {
    case Value::Source::Tensor: return is_written ? buffers.next_to_write() : buffers.next_to_read();
    case Value::Source::Size: return buffers.next_size();
    case Value::Source::Number: return buffers.next_number();
    case Value::Source::Constant: return detail::Boxes::borrow(value.constant);
    case Value::Source::List: break;
  }
  std::vector<IValue> items;
  items.reserve(value.items.size());
  for (const Value& item : value.items) items.push_back(value_for_call(item, is_written, buffers));
  return list(items);
}

void Call::run(const xla::Frame& frame, Device device) const {
  const uint64_t shapes = hash_of_shapes(frame);
  std::atomic<uint64_t>& tried = tried_shapes_[shapes >> 58U];
  const bool lends_outputs = tried.load(std::memory_order_relaxed) == shapes;
  CallBuffers buffers(frame, device, lends_outputs);
  try {
    run_with(buffers);
  } catch (...) {
    buffers.take_back();  // whose failure would hide the kernel's own
    throw;
  }
  if (!buffers.take_back()) fail_kept_view();
  if (buffers.has_kept_output() == lends_outputs) tried.store(lends_outputs ? 0 : shapes, std::memory_order_relaxed);
}

void Call::run_with(CallBuffers& buffers) const {
  absl::InlinedVector<IValue, 8> args;
  for (size_t i = 0; i < arguments_.size(); ++i) {
    IValue& value = args.emplace_back(value_for_call(arguments_[i], is_written_[i], buffers));
    // A symbolic size may be given for a float.
    if (arguments_[i].source != Value::Source::Constant && !value.is_tensor()) convert(i, value);
  }
  const std::vector<Argument>& declared = op_.schema().results;
  absl::InlinedVector<IValue, 4> results(declared.size());
  {
    const detail::FrameworkGuard lending(&buffers);
    op_.call(args, results);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (declared[i].type.writes()) results[i] = {};
  }
  buffers.deliver(results);
}

}  // namespace keyway::jax
