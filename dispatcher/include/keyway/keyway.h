// Values, the dispatcher and plugins. The built-in operators are in <keyway/ops.h> and <keyway/shapes.h>.
#pragma once

#include <keyway/call.h>
#include <keyway/container_traits.h>
#include <keyway/library.h>
#include <keyway/operator.h>
#include <keyway/plugin.h>
#include <keyway/schema.h>
#include <keyway/thread_state.h>
