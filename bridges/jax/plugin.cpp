// The optional plugin "jax". It has the handlers through which XLA calls every operator that keyway.jax has exposed.
#include <keyway/plugin.h>
#include <keyway/streams.h>

#include <bit>

#include "call_text.h"

namespace keyway::jax {
namespace {

template <class Answer>
Answer ask(const xla::Frame& frame, xla::Status* (*function)(xla::Question<Answer>*)) {
  xla::Question<Answer> question{{}, frame.context};
  if (function(&question) != nullptr) fail(ErrorCode::Backend, "XLA does not say on which GPU and stream a call runs.");
  return question.answer;
}

void run(const xla::Frame& frame, Device device) {
  if (frame.attributes.count != 1 || frame.attributes.types[0] != xla::kTextAttribute)
    fail(ErrorCode::InvalidArgument, "Keyway's handler takes one attribute, which keyway.jax writes.");
  const auto* text = static_cast<const xla::Text*>(frame.attributes.values[0]);
  const Call& call = Call::find({text->data, text->length});
  try {
    call.run(frame, device);
  } catch (const Error& error) {
    // XLA's message does not say which operator failed.
    UnnamedError named(error.code(), error.what());
    if (!std::string_view(error.what()).starts_with(call.op().name())) named.name(call.op().name());
    throw Error(named);
  }
}

void run_on_cpu(const xla::Frame& frame) { run(frame, Device()); }

void run_on_cuda(const xla::Frame& frame) {
  const Device device(find_type_id("CUDA"), ask(frame, frame.api->device_ordinal));
  const DeviceGuard current(device);
  const StreamGuard stream(Stream::wrap(device, ask(frame, frame.api->stream)));
  run(frame, device);
}

xla::Status* failure(const xla::Frame& frame, xla::Code code, const char* message) {
  xla::NewStatus status{{}, message, code};
  return frame.api->new_status(&status);
}

xla::Code code_for(ErrorCode code) {
  if (code <= ErrorCode::DeviceMismatch) return xla::Code::InvalidArgument;
  if (code == ErrorCode::OutOfMemory) return xla::Code::ResourceExhausted;
  return code == ErrorCode::NoKernel ? xla::Code::Unimplemented : xla::Code::Internal;
}

template <auto Run>
xla::Status* handler(xla::Frame* frame) noexcept {
  if (frame->extensions != nullptr && frame->extensions->type == xla::kMetadataExtension) {
    xla::Metadata& metadata = *static_cast<xla::MetadataExtension*>(frame->extensions)->metadata;
    metadata.version = {{}, xla::kMajorVersion, xla::kMinorVersion};
    metadata.traits = 0;
    return nullptr;
  }
  try {
    Run(*frame);
    return nullptr;
  } catch (const Error& error) {
    return failure(*frame, code_for(error.code()), error.what());
  } catch (const std::exception& error) {
    return failure(*frame, xla::Code::Internal, error.what());
  } catch (...) {
    return failure(*frame, xla::Code::Internal, "A kernel was interrupted, or threw what is not a std::exception.");
  }
}

// The addresses of the handlers for the CPU and for CUDA.
std::tuple<int64_t, int64_t> handlers() {
  return {std::bit_cast<int64_t>(&handler<run_on_cpu>), std::bit_cast<int64_t>(&handler<run_on_cuda>)};
}

}  // namespace
}  // namespace keyway::jax

KEYWAY_PLUGIN(jax, lib) { lib.def<keyway::jax::handlers>("jax::handlers() -> (int, int)"); }
