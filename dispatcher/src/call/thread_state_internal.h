// The thread's state, for the general call path to read without a call.
#pragma once

#include <keyway/thread_state.h>

namespace keyway::detail {

extern KEYWAY_THREAD_LOCAL constinit ThreadState current_thread_state;

}  // namespace keyway::detail
