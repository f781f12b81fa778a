// What a dispatch table points at, and how a kernel's state outlives the calls that are inside it.
//
// No record is ever freed, so a caller may read one that has just been replaced. Records of stateless kernels are
// immutable and interned. A record with state counts the calls inside it, gives up the state when it has been retired
// and the count reaches zero, and is then used again for another kernel.
#pragma once

#include <keyway/library.h>

#include <array>
#include <atomic>
#include <memory>
#include <string>

namespace keyway::detail {

struct KernelRecord : DirectKernel {
  enum class Form : uint8_t { Empty, Typed, Boxed, Stateful };

  bool has_state() const { return form == Form::Stateful; }

  // Until a Visit has confirmed a record with state, only this and DirectKernel may be read; neither ever changes.
  Form form = Form::Empty;
  Kernel kernel;
  std::string origin;
};

using Slot = std::atomic<const DirectKernel*>;

// What every record of the form Stateful has. A conditional kernel has one, whether or not it has state of its own.
struct GuardedRecord : KernelRecord {
  bool (*when)(Args args) = nullptr;
  // Where a declined call goes. After the last composite that depends on the backend, so it is empty there.
  mutable Slot next;
  bool composite = false;
};

inline const KernelRecord* load(const Slot& slot) { return static_cast<const KernelRecord*>(slot.load()); }

// In a slot with no kernel, or with a fallthrough.
const KernelRecord& no_kernel() noexcept;

// The `next` of a conditional kernel that has been removed: the call must start again from its table.
// In a table, it says that the operator is not defined.
const KernelRecord& start_again() noexcept;
// Each id's highest fallback.
extern constinit std::array<Slot, kMaxTypeIds> fallback_slots;

struct RetireRecord {
  void operator()(const KernelRecord* record) const noexcept;
};
// Drop it once no slot points at the record, and with no lock held: it may run the state's destructor.
using OwnedRecord = std::unique_ptr<const KernelRecord, RetireRecord>;

// Holds a kernel's state until a record takes it over.
using KernelState = std::unique_ptr<void, void (*)(void*)>;
inline KernelState adopt_state(const Kernel& kernel) noexcept {
  return {kernel.destroy != nullptr ? kernel.context : nullptr, kernel.destroy};
}

OwnedRecord make_record(const Kernel& kernel, KernelState state, std::string origin, KernelKey key, bool (*when)(Args));

// One call's stay in a kernel with state.
class Visit {
 public:
  explicit Visit(const KernelRecord& record) noexcept;
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit();

  // Whether the record is still in the slot it was read from. If so it is safe to use until this Visit ends.
  bool confirmed(const Slot& slot) const noexcept { return load(slot) == &record_; }

 private:
  const KernelRecord& record_;
};

}  // namespace keyway::detail
