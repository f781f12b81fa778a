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

// Returns a hash of `name` and `parameters` that identifies a type. Unlike an address or a compiler's spelling, it is
// the same in every library. For a template, `parameters` are the codes of its arguments.
constexpr uint64_t type_code(std::string_view name, std::same_as<uint64_t> auto... parameters) {
  constexpr uint64_t kPrime = 0x100000001b3;
  uint64_t code = 0xcbf29ce484222325;
  for (const char letter : name) code = (code ^ static_cast<uint8_t>(letter)) * kPrime;
  ((code = (((code << 23U) | (code >> 41U)) ^ parameters) * kPrime), ...);
  return code;
}

// The base of objects that a Ref can own. It holds a thread-safe count of owners, which begins at 1, and the object
// deletes itself when the last is gone. Make such objects with make_ref, never on the stack.
class KEYWAY_API Counted {
 public:
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;

  // How many owners the object has. Other threads may change that at any time.
  uint32_t use_count() const noexcept { return count_.load(std::memory_order_acquire); }
  // Adds an owner, which must later call release(). A locked instruction can cost more than a whole call, so a process
  // with one thread uses none.
  void retain() const noexcept {
    if (__libc_single_threaded != 0) return count_.store(use_count() + 1, std::memory_order_relaxed);
    count_.fetch_add(1, std::memory_order_relaxed);
  }
  // Removes an owner, and deletes the object if that was the last. A sole owner uses no locked instruction, nor does a
  // process with one thread.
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

// An owning pointer to a T that derives from Counted, or null. Copies share the object, and may be used on any thread.
// One Ref must not be assigned to while another thread uses it.
template <class T>
class Ref {
 public:
  // A null Ref.
  Ref() = default;
  Ref(const Ref& other) noexcept : object_(other.object_) {
    if (object_ != nullptr) object_->retain();
  }
  Ref(Ref&& other) noexcept : object_(other.leak()) {}
  // Converts from a Ref to a derived class.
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

  // Returns a Ref that takes over one count of `object`, without adding one. `object` may be null.
  static Ref adopt(T* object) noexcept {
    Ref ref;
    ref.object_ = object;
    return ref;
  }
  // Makes this Ref null, and returns the object with its count, which the caller must release or give to adopt().
  [[nodiscard]] T* leak() noexcept { return std::exchange(object_, nullptr); }

  // The object, or null. The Ref still owns it.
  T* get() const noexcept { return object_; }
  T* operator->() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }
  explicit operator bool() const noexcept { return object_ != nullptr; }
  friend bool operator==(const Ref& a, const Ref& b) noexcept { return a.object_ == b.object_; }

 private:
  T* object_ = nullptr;
};

// Constructs a T on the heap from `arguments`, and returns its only owner.
template <class T, class... Arguments>
Ref<T> make_ref(Arguments&&... arguments) {
  return Ref<T>::adopt(new T(std::forward<Arguments>(arguments)...));
}

}  // namespace keyway
