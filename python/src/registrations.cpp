#include "registrations.h"

#include <keyway/effects.h>
#include <keyway/shape_rule.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python_kernels.h"
#include "values.h"

namespace keyway::python {
namespace {

using Role = PythonKernel::Role;
using Names = std::vector<std::string>;

// One thing that Python has registered, in a Library of its own so that it can be replaced alone.
class Registration {
 public:
  Registration(const std::string& library, std::string file, int line)
      : library_(std::in_place, library), file_(std::move(file)), line_(line) {}

  Library& library() {
    if (!library_) fail(ErrorCode::InvalidArgument, "This registration has been closed.");
    return *library_;
  }
  SourceLine where() const { return {.file = file_.c_str(), .line = line_}; }
  void close() { library_.reset(); }

 private:
  std::optional<Library> library_;
  std::string file_;
  int line_;
};

void add_kernel(Registration& self, const std::string& op, const std::optional<std::string>& id_name,
                nb::handle function, int rank) {
  if (!id_name)
    return self.library().impl_boxed(op, kComposite, PythonKernel{Held(function), Role::Composite}, {.rank = rank},
                                     self.where());
  const TensorTypeId id = find_type_id(*id_name);
  const PythonKernel kernel{Held(function), id.is_layer() ? Role::Layer : Role::Backend};
  self.library().impl_boxed(op, id, kernel, {.rank = rank}, self.where());
}

void add_layer(Registration& self, const std::string& name, const Names& above, const Names& below,
               nb::handle function) {
  LayerOrder order;
  order.above.assign(above.begin(), above.end());
  order.below.assign(below.begin(), below.end());
  Library& library = self.library();
  library.together([&] {
    library.fallback(library.layer(name, order, self.where()), PythonKernel{Held(function), Role::Layer}, {.rank = 1},
                     self.where());
  });
}

void add_python_samples(Registration& self, const std::string& op, nb::handle make,
                        const std::optional<nb::callable>& reference, std::optional<testing::Tolerance> tolerance,
                        std::optional<Names> outputs, bool any_strides, bool exact_derivative) {
  add_samples(self.library(), op, python_samples(op, make),
              {.tolerance = tolerance,
               .reference = reference ? python_reference(op, *reference) : nullptr,
               .outputs = std::move(outputs),
               .any_strides = any_strides,
               .exact_derivative = exact_derivative},
              self.where());
}

void bind_schemas(nb::module_& module) {
  nb::class_<Argument>(module, "Argument")
      .def_ro("name", &Argument::name)
      .def_ro("keyword_only", &Argument::keyword_only)
      .def_ro("default_text", &Argument::default_text)
      .def_prop_ro("default", [](const Argument& self) { return to_python(self.default_value.value_or(IValue())); })
      .def_prop_ro("type", [](const Argument& self) { return to_string(self.type); })
      .def_prop_ro("writes", [](const Argument& self) { return self.type.writes(); });
  nb::class_<Schema>(module, "Schema")
      .def_prop_ro("full_name", &Schema::full_name)
      .def_ro("arguments", &Schema::arguments)
      .def_ro("results", &Schema::results)
      .def("__str__", [](const Schema& self) { return to_python(to_string(self)); });
  module.def("parse_schema", [](const std::string& text) { return Library("python").parse(text); });
  module.def("find_schemas", [](const std::string& name) {
    std::vector<Schema> schemas;
    for (const OperatorHandle& op : find_overloads(name)) schemas.push_back(op.schema());
    return schemas;
  });
  // Quotes a string as a schema writes a default.
  module.def("quoted", [](const nb::str& text) { return to_python(to_string(value_from(text))); });
}

}  // namespace

Library& library_of(nb::handle registration) { return nb::cast<Registration&>(registration).library(); }

void bind_registrations(nb::module_& module) {
  bind_schemas(module);
  bind_backward(module);
  nb::class_<Registration>(module, "Registration")
      .def(nb::init<const std::string&, std::string, int>())
      .def("close", &Registration::close)
      .def("define",
           [](Registration& self, const std::string& schema, bool mixed_devices) {
             self.library().def(schema, OperatorOptions{.mixed_devices = mixed_devices}, self.where());
           })
      .def("kernel", add_kernel)
      .def("layer", add_layer)
      .def("fallthrough",
           [](Registration& self, const std::string& op, const std::string& layer) {
             self.library().fallthrough(op, find_type_id(layer), {}, self.where());
           })
      .def("derivative",
           [](Registration& self, const std::string& op, nb::handle function, const std::optional<Names>& reads,
              const Names& constant) {
             // Only a derivative with no options can wait for its operator to be defined.
             if (!reads && constant.empty())
               return def_derivative(self.library(), op, python_derivative(function), self.where());
             def_derivative(self.library(), op, python_derivative(function),
                            {.reads = reads.value_or(DerivativeOptions().reads), .constant = constant}, self.where());
           })
      .def("shapes", [](Registration& self, const std::string& op,
                        const std::string& rule) { def_shapes(self.library(), op, rule, self.where()); })
      .def("impure", [](Registration& self, const std::string& op) { def_impure(self.library(), op, self.where()); })
      .def("samples", add_python_samples);
}

}  // namespace keyway::python
