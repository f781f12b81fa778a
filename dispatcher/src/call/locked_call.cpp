// Boxed calls from a language binding that holds a lock, and lets go of it only once it knows that it must.
#include <keyway/call.h>

#include "call/boxed_call.h"

namespace keyway::detail {
namespace {

// The Call that run_fast describes. It acts as a BoxedCall does, but first releases the lock on each way that leads to
// code other than the binding's own kernels.
class LockedCall {
 public:
  LockedCall(const Entry& entry, const BindingLock& lock, const IValue* args, IValue* results)
      : entry_(entry), lock_(lock), call_(entry, args, results) {}

  static bool can_count_writes() { return BoxedCall::can_count_writes(); }
  void count_writes() const { call_.count_writes(); }
  bool may_write_read_only() const { return call_.may_write_read_only(); }
  static bool is_direct(const DirectKernel& kernel) { return BoxedCall::is_direct(kernel); }

  // run_fast goes on to ask the backend for its current device, and perhaps to change that.
  void find_device(CommonDevice& common) const {
    lock_.release();
    call_.find_device(common);
  }
  // run_fast asks for these only to show them to a kernel's condition.
  Args boxed() const {
    lock_.release();
    return call_.boxed();
  }
  void run_direct(const DirectKernel& kernel) const {
    lock_.release();
    call_.run_direct(kernel);
  }
  void run(const CallableKernel& kernel, TensorTypeSet below) const {
    if (kernel.functions.boxed != lock_.kept_for) lock_.release();
    call_.run(kernel, below);
  }
  template <Hop Kind>
  [[gnu::noinline]] void in_full(TensorTypeSet offered) const {
    run_fast<Kind, Form::Full>(entry_, offered, *this);
  }
  void generally(Hop hop, TensorTypeSet offered) const {
    lock_.release();
    call_.generally(hop, offered);
  }

 private:
  const Entry& entry_;
  const BindingLock& lock_;
  BoxedCall call_;
};

}  // namespace

void call_with_lock(const OperatorHandle& op, const BindingLock& lock, const IValue* args, IValue* results) {
  const Entry& entry = entry_of(op.table());
  const TensorTypeSet keys = inspect(entry, args, entry.argument_count);
  run_fast<Hop::Call, Form::Lean>(entry, with_included(or_default(keys)), LockedCall(entry, lock, args, results));
}

void redispatch_with_lock(const OperatorHandle& op, const BindingLock& lock, TensorTypeSet ids, const IValue* args,
                          IValue* results) {
  const Entry& entry = entry_of(op.table());
  const TensorTypeSet keys = inspect(entry, args, entry.argument_count);
  run_fast<Hop::Redispatch, Form::Lean>(entry, with_flags_of(keys, ids), LockedCall(entry, lock, args, results));
}

}  // namespace keyway::detail
