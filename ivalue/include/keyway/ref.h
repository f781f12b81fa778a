// Intrusive reference counting. Counts are atomic, so copies of a Ref may be used on any thread.
#pragma once

#include <keyway/macros.h>
#include <sys/single_threaded.h>

#include <atomic>
#include <concepts>
#include <cstdint>
#include <string_view>
#include <utility>

namespace keyway {

// Identifies a type by a name. Unlike an address or a compiler's spelling, it is the same in every library.
constexpr uint64_t type_code(std::string_view name, std::same_as<uint64_t> auto... parameters) {
  constexpr uint64_t kPrime = 0x100000001b3;
  uint64_t code = 0xcbf29ce484222325;
  for (const char letter : name) code = (code ^ static_cast<uint8_t>(letter)) * kPrime;
  ((code = (((code << 23U) | (code >> 41U)) ^ parameters) * kPrime), ...);
  return code;
}

class KEYWAY_API Counted {
 public:
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;

  uint32_t use_count() const noexcept { return count_.load(std::memory_order_acquire); }
  // A locked instruction can cost more than a whole call. A process with one thread needs none, nor does a sole owner.
  void retain() const noexcept {
    if (__libc_single_threaded != 0) return count_.store(use_count() + 1, std::memory_order_relaxed);
    count_.fetch_add(1, std::memory_order_relaxed);
  }
  void release() const noexcept {
    const uint32_t count = use_count();
    if (count != 1 && __libc_single_threaded != 0) return count_.store(count - 1, std::memory_order_relaxed);
    if (count == 1 || count_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
  }

 protected:
  Counted() = default;
  virtual ~Counted() = default;

 private:
  mutable std::atomic<uint32_t> count_{1};
};

template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other) noexcept : object_(other.object_) {
    if (object_ != nullptr) object_->retain();
  }
  Ref(Ref&& other) noexcept : object_(other.leak()) {}
  template <class U>
    requires std::convertible_to<U*, T*>
  Ref(Ref<U> other) noexcept : object_(other.leak()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr) object_->release();
  }

  // Takes over one count of `object`; leak() hands it back.
  static Ref adopt(T* object) noexcept {
    Ref ref;
    ref.object_ = object;
    return ref;
  }
  [[nodiscard]] T* leak() noexcept { return std::exchange(object_, nullptr); }

  T* get() const noexcept { return object_; }
  T* operator->() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }
  explicit operator bool() const noexcept { return object_ != nullptr; }
  friend bool operator==(const Ref& a, const Ref& b) noexcept { return a.object_ == b.object_; }

 private:
  T* object_ = nullptr;
};

template <class T, class... Arguments>
Ref<T> make_ref(Arguments&&... arguments) {
  return Ref<T>::adopt(new T(std::forward<Arguments>(arguments)...));
}

}  // namespace keyway
