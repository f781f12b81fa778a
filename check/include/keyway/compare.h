// The layer Compare, which runs each of a device's calls on the CPU too, to show which kernel is wrong.
#pragma once

#include <keyway/library.h>
#include <keyway/testing.h>
#include <keyway/thread_state.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace keyway {

// One call whose results on a device were not the CPU's.
struct Difference {
  // The operator's full name.
  std::string op;
  // The call's number among those that were compared, from 1, in the order in which they ended.
  int64_t call = 0;
  // The backend that ran it.
  TensorTypeId backend;
  // Where its kernel was registered, as "file:line in 'library'".
  std::string kernel;
  // The dtypes, shapes and strides of its arguments.
  std::string arguments;
  // What differs, with the worst element.
  std::string reason;
};

// Compares the calls of the thread that makes it, until the end of the scope. It also serves any thread that has the
// layer included but no Compare of its own, as parallel_for's workers do. Its functions are safe beside those calls.
//
// The CPU is given a copy of the device's own arguments, so one wrong kernel does not make later ones differ. The
// caller gets the device's results. docs/layers.md says which calls are left out.
class KEYWAY_API Compare {
 public:
  // Starts comparing, and includes the layer on this thread. Without a `tolerance`, each dtype has its
  // testing::default_tolerance.
  explicit Compare(std::optional<testing::Tolerance> tolerance = {});
  Compare(const Compare&) = delete;
  Compare& operator=(const Compare&) = delete;
  ~Compare();

  // Compares no call that begins later. What it has found can still be read.
  void stop() noexcept;

  // The number of calls that have been compared.
  int64_t calls() const;
  // Returns the calls that differed, the first one first. It keeps the first 1,000.
  std::vector<Difference> differences() const;
  // Returns the first difference of each kernel, and how often that kernel differed, as text for people.
  std::string report() const;

  // Gives the conformance check some of the calls that were compared, as samples: for each operator, its first call
  // that differed, and its first three whose arguments are not alike. It leaves out the built-in operators and those
  // that have samples, and returns the names of the rest.
  std::vector<std::string> add_samples(Library& library, SourceLine where = SourceLine::here()) const;

  struct Record;

 private:
  std::shared_ptr<Record> record_;
  IncludeGuard guard_;
};

namespace detail {
// The layer's id. It is declared only now, since an older program may have a layer of that name.
KEYWAY_API TensorTypeId compare_layer();
}  // namespace detail

}  // namespace keyway
