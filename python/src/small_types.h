// DType, Device, TensorOptions, TypeSet and Opaque in Python.
#pragma once

#include <keyway/ivalue.h>

#include <optional>

#include "interpreter.h"

namespace keyway::python {

// An IValue that holds an opaque object, which Python can only pass on.
struct OpaqueValue {
  IValue value;
};

// keyway.float32 and the like. There is one object for each dtype.
nb::object dtype_object(DType dtype);

// The value of one of these types, or of NumPy's or PyTorch's dtype, or of PyTorch's device, layout or memory format.
std::optional<IValue> small_value(nb::handle object);

// These also take a name, and are errors for anything else.
DType dtype_from(nb::handle object);
// If `name` is that of a device which a package has installed, loads its backend. Returns whether that was new.
bool load_backend(nb::handle name);
Device device_from(nb::handle object);

// The text of a str, which must outlive the result.
std::string_view text_of(nb::handle object);

void bind_small_types(nb::module_& module);

}  // namespace keyway::python
