// Room on the stack for a call's arguments or results.
#pragma once

#include <keyway/schema.h>
#include <keyway/signature.h>

#include <algorithm>
#include <memory>
#include <span>

namespace keyway::detail {

// Room on the stack for up to N IValues, of which only those in use cost anything.
template <size_t N>
class Scratch {
 public:
  explicit Scratch(size_t count) : count_(count) { std::uninitialized_default_construct_n(room_.values, count); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::destroy_n(room_.values, count_); }

  std::span<IValue> values() { return {room_.values, count_}; }

 private:
  size_t count_;
  union Room {
    Room() {}   // NOLINT(modernize-use-equals-default): that would be deleted
    ~Room() {}  // NOLINT(modernize-use-equals-default)
    IValue values[N];
  } room_;
};

template <class Body>
[[gnu::noinline]] void with_large_scratch(size_t count, const Body& body) {
  body(Scratch<kMaxArguments>(count).values());
}

template <class Body>
void with_scratch(size_t count, const Body& body) {
  constexpr size_t kUsual = 16;
  if (count > kUsual) [[unlikely]]
    return with_large_scratch(count, body);
  body(Scratch<kUsual>(count).values());
}

// Runs `body` on empty results, and hands them over only if it returns.
template <class Body>
void with_fresh_results(Results results, const Body& body) {
  with_scratch(results.size(), [&](Results fresh) {
    body(fresh);
    std::ranges::move(fresh, results.begin());
  });
}

}  // namespace keyway::detail
