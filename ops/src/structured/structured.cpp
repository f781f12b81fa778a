#include <keyway/ops.h>
#include <keyway/overlap.h>
#include <keyway/schema.h>
#include <keyway/structured.h>

namespace keyway {
namespace {

Type written_tensor() {
  return {.kind = Type::Kind::Tensor, .name = "Tensor", .alias = Alias{.sets = {"a"}, .writes = true}};
}

std::string form_schema(Schema schema, const std::string& name) {
  schema.name = name;
  schema.overload.clear();
  schema.results = {{.type = written_tensor()}};
  return to_string(schema);
}

template <class... Parts>
[[noreturn, gnu::cold]] void refuse(ErrorCode code, const Parts&... parts) {
  throw Refusal::unnamed(code, concat(parts...));
}

void check_output(const TensorSpec& spec, const Tensor& out, bool in_place) {
  const char* role = in_place ? "the tensor to be changed in place" : "'out'";
  if (kind_of(out.dtype()) < kind_of(spec.dtype())) {
    refuse(ErrorCode::TypeMismatch, "the result is ", spec.dtype(), ", which cannot be stored in ", role, ": that is ",
           out.dtype(), ".");
  }
  if (out.sizes() != spec.sizes() && (in_place || out.numel() != 0)) {
    refuse(ErrorCode::ShapeMismatch, "the result has the shape ", spec.sizes(), ", but ", role, " has ", out.sizes(),
           ".", in_place ? "" : " Only an 'out' with no elements is resized.");
  }
  if (overlaps_itself(out)) {
    refuse(ErrorCode::InvalidArgument, "the elements of ", role, " overlap each other: its shape is ", out.sizes(),
           " and its strides are ", out.strides(), ".");
  }
}

bool can_fill_directly(const TensorSpec& spec, Args arguments, const Tensor& out) {
  bool direct = spec.is_elementwise() || (out.dtype() == spec.dtype() && out.strides() == spec.strides());
  for (const IValue& argument : arguments) {
    for_each_tensor(argument, [&](const Tensor& input) {
      direct = direct && (!may_overlap(input, out) || (spec.is_elementwise() && is_same_view(input, out)));
    });
  }
  return direct;
}

// Puts the shape back if `write` throws.
void with_resized(const TensorSpec& spec, const Tensor& out, FunctionRef<void()> write) {
  if (out.sizes() == spec.sizes()) return write();
  Geometry before = out.geometry();
  out.impl().set_geometry({.sizes = spec.sizes(), .strides = spec.strides(), .offset = before.offset});
  try {
    write();
  } catch (...) {
    out.impl().set_geometry(std::move(before));
    throw;
  }
}

void fill_through_temporary(const TensorSpec& spec, const Tensor& out, FunctionRef<void(const Tensor&)> fill) {
  const Tensor temporary = Tensor::allocate(spec.geometry(), spec.dtype(), out.device());
  fill(temporary);
  with_resized(spec, out, [&] { copy_values(out, temporary); });
}

bool shares_storage(Args arguments, const Tensor& out) {
  bool shared = false;
  for (const IValue& argument : arguments) {
    for_each_tensor(argument,
                    [&](const Tensor& input) { shared |= input.has_storage() && input.storage() == out.storage(); });
  }
  return shared;
}

}  // namespace

Forms::Forms(std::string_view name) : functional(name) {
  const size_t dot = std::min(name.find('.'), name.size());
  out = concat(name, dot == name.size() ? ".out" : "_out");
  in_place = concat(name.substr(0, dot), "_", name.substr(dot));
}

Forms detail::define_forms(Library& library, std::string_view schema, const Forms* names, SourceLine where) {
  library.def(schema, {}, where);
  Schema functional;
  try {
    functional = library.parse(schema);
  } catch (const Error&) {
    return {"", "", ""};  // def has it among the transaction's problems
  }
  Forms forms = names != nullptr ? *names : Forms(functional.full_name());
  if (!forms.out.empty()) {
    Schema with_out = functional;
    with_out.arguments.push_back({.name = "out", .type = written_tensor(), .keyword_only = true});
    library.def(form_schema(std::move(with_out), forms.out), {}, where);
  }
  if (!forms.in_place.empty() && !functional.arguments.empty() &&
      functional.arguments[0].type.kind == Type::Kind::Tensor) {
    Schema in_place = functional;
    in_place.arguments[0].type = written_tensor();
    library.def(form_schema(std::move(in_place), forms.in_place), {}, where);
  }
  return forms;
}

void detail::write_result(const TensorSpec& spec, Args arguments, const Tensor& out, bool in_place,
                          FunctionRef<void(const Tensor&)> fill) {
  check_output(spec, out, in_place);
  if (out.sizes() == spec.sizes()) {
    return can_fill_directly(spec, arguments, out) ? fill(out) : fill_through_temporary(spec, out, fill);
  }
  // Resizing must not change an argument before the loop has read it.
  if (shares_storage(arguments, out)) return fill_through_temporary(spec, out, fill);
  with_resized(spec, out, [&] { write_result(spec, arguments, out, in_place, fill); });
}

}  // namespace keyway
