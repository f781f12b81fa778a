// Runs the keyway command as a user does.
#pragma once

#include <sys/wait.h>

#include <cstdlib>

#include "support/test.h"

// A folder to work in, and a shell in which `keyway` is the command under test.
class Shell : public TemporaryFolder {
 public:
  struct Outcome {
    int status;
    std::string out;
    std::string err;
  };

  Outcome run(const std::string& script) const {
    const TemporaryFolder streams;
    const ScopedVariable folder("FOLDER", path());
    const ScopedVariable captured("STREAMS", streams.path());
    const ScopedVariable command("KEYWAY", KEYWAY_COMMAND);
    const ScopedVariable plugins("PLUGINS", std::filesystem::path(plugin_path("npu")).parent_path());
    const std::string whole =
        R"(keyway() { "$KEYWAY" "$@"; }; cd "$FOLDER"; exec >"$STREAMS/out" 2>"$STREAMS/err"; )" + script;
    const int status = std::system(whole.c_str());  // NOLINT(bugprone-command-processor): the test is a script
    return {WEXITSTATUS(status), read_file(streams / "out"), read_file(streams / "err")};
  }

  // What a script that must succeed prints.
  std::string output(const std::string& script) const {
    const Outcome outcome = run(script);
    INFO(script << "\n" << outcome.err);
    CHECK(outcome.status == 0);
    return outcome.out;
  }

  void check_fails(const std::string& script, int status, std::string_view reason) const {
    const Outcome outcome = run(script);
    INFO(script << "\n" << outcome.err);
    CHECK(outcome.status == status);
    CHECK(outcome.err.find(reason) != std::string::npos);
  }
};

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }
