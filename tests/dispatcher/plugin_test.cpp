// Loading and unloading real shared libraries.
#include <regex>

#include "support/test.h"

namespace {

std::string registry_listing() {
  std::string text;
  for (const kw::OperatorHandle& op : kw::list_ops()) text += op.name() + "\n";
  for (const kw::PendingKernel& kernel : kw::list_pending_kernels()) text += kernel.op + "\n";
  for (const kw::TensorTypeId id : kw::list_type_ids()) text += id.name();
  for (const kw::Plugin& plugin : kw::list_plugins()) text += plugin.name();
  return text;
}

// The error of loading the faulty plugin with those faults, which must leave everything as it was.
std::string refusal(const std::string& faults) {
  const ScopedVariable variable("KEYWAY_TEST_FAULT", faults);
  const std::string before = registry_listing();
  std::string message = message_of([] { kw::load_plugin(plugin_path("faulty")); });
  CHECK(registry_listing() == before);
  KEYWAY_REFUSES(kw::equal(on("meta"), on("meta")), InvalidArgument, "no values");
  return message;
}

void check_matches(const std::string& text, const char* pattern) {
  CAPTURE(text, pattern);
  CHECK(std::regex_search(text, std::regex(pattern)));
}

kw::Plugin load_version(int version) {
  const ScopedVariable variable("KEYWAY_TEST_VERSION", std::to_string(version));
  return kw::load_plugin(plugin_path("versioned"));
}

}  // namespace

TEST_CASE("a kernel that disagrees with its schema fails the whole load") {
  check_matches(refusal("mismatch"),
                R"(faulty.cpp:\d+.*float for argument 'factor' where the schema has int.*faulty.cpp:\d+)");
}

TEST_CASE("defining an operator twice fails the whole load") {
  check_matches(refusal("twice"), R"(faulty.cpp:\d+.*faulty::scale is already defined at faulty.cpp:\d+)");
}

TEST_CASE("one error lists every problem") {
  const std::string message = refusal("mismatch twice schema no_copy throw_int");
  for (const char* part : {"5 problems", "'factor'", "already defined", "Tensr", "no copy", "threw"})
    check_matches(message, part);
}

TEST_CASE("a misspelled operator in the plugin's own namespace is an error") {
  check_matches(refusal("own_typo"), "not faulty::scael.*faulty::scale");
}

TEST_CASE("a misspelled operator elsewhere is pending and named when the real one lacks a kernel") {
  kw::Library host("host");
  host.def("host::rotate(Tensor x) -> ()");
  const ScopedVariable variable("KEYWAY_TEST_FAULT", "other_typo");
  const kw::Plugin plugin = kw::load_plugin(plugin_path("faulty"));
  KEYWAY_REFUSES(kw::call("host::rotate", {on("cpu")}), NoKernel, "pending for host::rotat,", "faulty.cpp:");
  plugin.unload();
  CHECK(kw::list_pending_kernels().empty());
}

TEST_CASE("a dense backend with no allocator or no copy is refused") {
  check_matches(refusal("no_allocate"), "'lame' has no allocate");
  check_matches(refusal("no_copy"), "'lame' has no copy");
}

TEST_CASE("an entry point that throws registers nothing") {
  check_matches(refusal("throw_error"), "threw: no licence");
  check_matches(refusal("throw_int"), "not a std::exception");
}

TEST_CASE("each way for a file not to be a plugin has its own error") {
  const TemporaryFolder folder;
  write_file(folder / "text.so", "This is not a library.");
  write_file(folder / "cut.so", read_file(plugin_path("npu")).substr(0, 5000));
  KEYWAY_REFUSES(kw::load_plugin(folder / "absent.so"), PluginMissing, "absent.so", "No such file");
  KEYWAY_REFUSES(kw::load_plugin(folder / "text.so"), PluginNotLibrary, "text.so", "not a shared library");
  KEYWAY_REFUSES(kw::load_plugin(folder / "cut.so"), PluginNotLibrary, "cut short");
  KEYWAY_REFUSES(kw::load_plugin(folder.path()), PluginNotLibrary, "nor a file");
  KEYWAY_REFUSES(kw::load_plugin(plugin_path("not_a_plugin")), PluginNoEntryPoint, "KEYWAY_PLUGIN");
  KEYWAY_REFUSES(kw::load_plugin(plugin_path("too_new")), PluginTooNew, "ABI version 4");
}

TEST_CASE("two outside backends work in one process") {
  const kw::Plugin npu = kw::load_plugin(plugin_path("npu"));
  const kw::Plugin tpu = kw::load_plugin(plugin_path("tpu"));
  const Tensor there = kw::to(kw::to(counting({3}), kw::Device("npu")), kw::Device("tpu"));
  CHECK(kw::describe(there) == "float32[3] on tpu");
  CHECK(values_of(there) == Doubles{0, 1, 2});
  npu.unload();
  tpu.unload();
}

TEST_CASE("a handle stays safe across unload and reload") {
  const kw::Plugin first = load_version(1);
  const kw::OperatorHandle op = kw::find_op("versioned::get");
  const auto typed = op.typed<int64_t(int64_t)>();
  IValue result[1];
  CHECK(typed.call_unboxed(1) == 101);
  first.unload();
  first.unload();
  CHECK(!first.is_loaded());
  KEYWAY_REFUSES(typed.call_unboxed(1), Unloaded, "'versioned' was unloaded");
  KEYWAY_REFUSES(op.call_boxed({1}, result), Unloaded, "'versioned' was unloaded");

  const kw::Plugin second = load_version(2);
  CHECK(typed.call_unboxed(1) == 201);
  second.unload();

  const kw::Plugin third = load_version(3);
  KEYWAY_REFUSES(typed.call_unboxed(1), Unloaded, "changed its schema", "get(int x)", "get(str x)");
  CHECK(kw::call("versioned::get", {"four"})[0] == IValue(4));
  third.unload();
}

TEST_CASE("a tensor is freed after its plugin was unloaded") {
  const kw::Plugin plugin = kw::load_plugin(plugin_path("tpu"));
  Tensor tensor = kw::call("tpu::make", {})[0].to<Tensor>();
  CHECK(kw::call("tpu::live_blocks", {})[0] == IValue(1));
  plugin.unload();
  KEYWAY_REFUSES(values_of(tensor), Unloaded, "tpu");
  tensor = {};
  const kw::Plugin again = kw::load_plugin(plugin_path("tpu"));
  CHECK(kw::call("tpu::live_blocks", {})[0] == IValue(0));
  again.unload();
}

TEST_CASE("dropping the handle does not unload and loading twice gives the same plugin") {
  load_version(1);
  CHECK(kw::call("versioned::get", {1})[0] == IValue(101));
  load_version(2).unload();
  CHECK_THROWS(kw::find_op("versioned::get"));
}

TEST_CASE("a file that changed since it was mapped is refused") {
  const TemporaryFolder folder;
  const std::string bytes = read_file(plugin_path("versioned"));
  write_file(folder / "copy.so", bytes);
  kw::load_plugin(folder / "copy.so").unload();
  write_file(folder / "new.so", bytes);
  std::filesystem::rename(folder / "new.so", folder / "copy.so");
  KEYWAY_REFUSES(kw::load_plugin(folder / "copy.so"), PluginChanged, "changed");
}

TEST_CASE("a failure on KEYWAY_PLUGIN_PATH does not stop the other plugins") {
  const ScopedVariable variable("KEYWAY_PLUGIN_PATH", plugin_path("too_new") + "::" + plugin_path("versioned"));
  const std::vector<kw::Error> failures = kw::load_default_plugins();
  REQUIRE(failures.size() == 1);
  CHECK(failures[0].code() == kw::ErrorCode::PluginTooNew);
  CHECK(kw::call("versioned::get", {1})[0] == IValue(101));
  CHECK(values_of(kw::square(counting({3}))) == Doubles{0, 1, 4});
  for (const kw::Plugin& plugin : kw::list_plugins()) plugin.unload();
}
