#include "operators.h"

KEYWAY_PLUGIN(llm, lib) {
  llm::register_rms_norm(lib);
  llm::register_quantize(lib);
}
