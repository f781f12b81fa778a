// The part of XLA's foreign function interface that Keyway uses. Within one major version, XLA only appends to these
// structs.
#pragma once

#include <cstddef>
#include <cstdint>

namespace keyway::xla {

// These declarations have all that they need in version 0.1.
inline constexpr int kMajorVersion = 0;
inline constexpr int kMinorVersion = 1;

// Nearly every struct begins with its own size and a list of extensions.
struct Extension {
  size_t size;
  int type;
  Extension* next;
};
template <class Self>
struct Sized {  // NOLINT(bugprone-crtp-constructor-accessibility): the structs must stay aggregates
  size_t size = sizeof(Self);
  Extension* extensions = nullptr;
};

struct Version : Sized<Version> {
  int major;
  int minor;
};

// XLA asks a handler about itself with a frame that has this extension.
inline constexpr int kMetadataExtension = 1;
struct Metadata {
  size_t size;
  Version version;
  uint32_t traits;
};
struct MetadataExtension : Extension {
  Metadata* metadata;
};

struct Status;  // which is null for success
struct Context;

enum class Code : int { InvalidArgument = 3, ResourceExhausted = 8, Unimplemented = 12, Internal = 13 };
struct NewStatus : Sized<NewStatus> {
  const char* message;
  Code code;
};
template <class Answer>
struct Question : Sized<Question<Answer>> {
  Context* context;
  Answer answer{};
};

struct Api : Sized<Api> {
  Version version;
  const void* internal;
  Status* (*new_status)(NewStatus*);
  void* unused[3];
  Status* (*stream)(Question<void*>*);
  void* also_unused[12];
  Status* (*device_ordinal)(Question<int32_t>*);
};

// A contiguous array.
struct Buffer : Sized<Buffer> {
  int dtype;
  void* data;
  int64_t rank;
  const int64_t* sizes;
};
struct Buffers : Sized<Buffers> {
  int64_t count;
  const int* types;
  const Buffer* const* items;
};

struct Text {
  const char* data;
  size_t length;
};
inline constexpr int kTextAttribute = 4;
struct Attributes : Sized<Attributes> {
  int64_t count;
  const int* types;
  const Text* const* names;
  const void* const* values;
};

struct Frame : Sized<Frame> {
  const Api* api;
  Context* context;
  int stage;
  Buffers operands;
  Buffers results;
  Attributes attributes;
};

}  // namespace keyway::xla
