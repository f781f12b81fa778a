// The general call path, which has all the rules. The inline paths and the shortcuts must choose as it does.
#pragma once

#include <span>

#include "registry/entry.h"

namespace keyway::detail {

void call_generally(const Entry& entry, Args args, Results results);
void redispatch_generally(const Entry& entry, TensorTypeSet ids, Args args, Results results);
// As dispatch().
void dispatch_generally(const Entry& entry, TensorTypeSet keys, const IValue* values, IValue* results);

// Stores the results only once the kernel has returned and they have been checked.
void run_boxed_kernel(const Entry& entry, const KernelRecord& record, TensorTypeSet below, const IValue* args,
                      IValue* results);

// shortcuts.cpp: the DispatchTable::call for an operator with those quick kinds.
decltype(DispatchTable::call) shortcut_for(std::span<const uint32_t> quick_kinds);

}  // namespace keyway::detail
