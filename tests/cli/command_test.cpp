#include "support/command.h"

#include <csignal>

TEST_CASE("call reads literals and values and names") {
  const Shell shell;
  CHECK(shell.output("keyway call pow '[[1,2],[3,4]]' 2") == "int64[2, 2] on cpu\n[[1, 4],\n [9, 16]]\n");
  CHECK(shell.output("keyway call pow -2 'int8:[1,2]'") == "int8[2] on cpu\n[-2, 4]\n");
  CHECK(shell.output("keyway call pow '[2.0]' -inf") == "float32[1] on cpu\n[0.0]\n");
  CHECK(shell.output("keyway call core::pow.Tensor_Scalar exponent=-0.5 self=float64:4") == "float64[] on cpu\n0.5\n");
  CHECK(shell.output("keyway call square 1+2j") == "complex64[] on cpu\n-3.0+4.0j\n");
  CHECK(shell.output("keyway call equal '[1]' '[1.0]'") == "true\n");
  CHECK(shell.output("keyway call square '[3]' 'out=float64:[]'") == "float64[1] on cpu\n[9.0]\n");
}

TEST_CASE("call reads a word as its argument's type") {
  const Shell shell;
  CHECK(shell.output("keyway call expand '[7]' '[2]'") == "int64[2] on cpu\n[7, 7]\n");
  CHECK(shell.output("keyway call to '[7]' float16") == "float16[1] on cpu\n[7.0]\n");
  CHECK(shell.output("keyway call empty '[2,3]' int8 --device meta") == "int8[2, 3] on meta\n");
  CHECK(shell.output(
            R"(KEYWAY_TEST_VERSION=3 "$KEYWAY" --plugin "$PLUGINS/libversioned.so" call versioned::get 12.50)") ==
        "5\n");
}

TEST_CASE("call reads and writes files with any name") {
  const Shell shell;
  for (const char* name : {"x.npy", "my data.npy", "lr=0.1.npy", "12:30.npy", "[1].NPY", "no_suffix", "größe.npy"}) {
    const ScopedVariable variable("NAME", name);
    CHECK(shell.output(R"(keyway call square '[2.0,3]' -o "$NAME")") == "float32[2] on cpu\n");
    CHECK(shell.output(R"(keyway call square "$NAME" -o "$NAME" && keyway call square int32:"$NAME")") ==
          "float32[2] on cpu\nint32[2] on cpu\n[256, 6561]\n");
  }
}

TEST_CASE("a failed call or write keeps the old output and leaves nothing behind") {
  const Shell shell;
  write_file(shell / "y.npy", "old");
  shell.check_fails("keyway call pow '[2]' -1 -o y.npy", 1, "negative");
  shell.check_fails("keyway call equal '[2]' '[2]' -o y.npy", 1, "one tensor");
  shell.check_fails("keyway call square '[2]' --device meta -o y.npy", 1, "y.npy");
  shell.check_fails("ulimit -f 4; keyway call expand '[2]' '[100000]' -o y.npy", 1, "too large");
  shell.check_fails("keyway call square '[2]' -o absent/y.npy", 1, "absent/y.npy");
  CHECK(shell.output("ls -A; cat y.npy") == "y.npy\nold");
}

TEST_CASE("output goes through links and pipes and keeps its mode") {
  const Shell shell;
  CHECK(shell.output("touch real; chmod 640 real; ln -s real link; keyway call square 3 -o link; readlink link; stat "
                     "-c %a real") == "int64[] on cpu\nreal\n640\n");
  CHECK(shell.output("keyway call square real -o /dev/stdout | keyway call square /dev/stdin") ==
        "int64[] on cpu\n6561\n");
  CHECK(shell.output(
            "mkfifo pipe; keyway call square 2 -o pipe >/dev/null & keyway call square pipe; wait; test -p pipe") ==
        "int64[] on cpu\n16\n");
  shell.check_fails("keyway call square 2 >/dev/full", 1, "standard output");
}

TEST_CASE("refusals exit with 1 and bad usage with 2") {
  const Shell shell;
  shell.check_fails("keyway call sqare '[1]'", 1, "core::square");
  shell.check_fails("keyway call square absent.npy", 1, "absent.npy");
  shell.check_fails("keyway call square .", 1, "directory");
  shell.check_fails("keyway call pow '[1]' exponnt=2", 1, "no argument 'exponnt'");
  shell.check_fails("keyway call square '[1]' --device abacus", 1, "abacus");
  shell.check_fails("keyway --with Nothing call square '[1]'", 1, "Nothing");
  shell.check_fails("keyway --plugin absent.so ops", 1, "absent.so");
  shell.check_fails("keyway", 2, "subcommand");
  shell.check_fails("keyway call", 2, "OP");
  shell.check_fails("keyway call square '[1]' --devise cpu", 2, "--devise");
  CHECK(contains(shell.output("keyway call --help"), "NAME=ARG"));
}

TEST_CASE("ops shows what serves each operator and what is pending") {
  const Shell shell;
  CHECK(
      shell.output(
          R"(keyway ops 'square.out' | awk 'NR == 1 { for (i = 1; i <= NF; ++i) at[$i] = i } { print $1, $at["Meta"], $at["CPU"] }')") ==
      "operator Meta CPU\ncore::square.out composite kernel\n");
  CHECK(contains(shell.output(R"(KEYWAY_TEST_FAULT=other_typo "$KEYWAY" ops rotat --plugin "$PLUGINS/libfaulty.so")"),
                 "pending: a CPU kernel for host::rotat"));
  shell.check_fails("keyway ops zebra", 1, "zebra");
}

TEST_CASE("schema prints one line for each that it reads") {
  const Shell shell;
  write_file(shell / "list.txt",
             "\xef\xbb\xbf"
             "a::f( Gen g )->int\r\n\r\nf(int a, int a) -> ()\r\ng() -> ()");
  const Shell::Outcome outcome = shell.run("keyway schema --opaque Other,Gen list.txt");
  CHECK(outcome.status == 1);
  CHECK(outcome.out ==
        "a::f(Gen g) -> int\n\nerror: A second argument is named 'a' at column 14 of: f(int a, int a) -> () \ng() -> "
        "()\n");
  CHECK(contains(outcome.err, "line 3"));
}

TEST_CASE("call runs under Trace and Verify and shows names and sparse tensors") {
  const Shell shell;
  const Shell::Outcome traced = shell.run("keyway --with Verify call square '[3]' --device meta --trace t.json");
  CHECK(traced.out == "int64[1] on meta\n");
  CHECK(contains(traced.err, "core::pow.Tensor_Scalar  Meta"));
  CHECK(contains(read_file(shell / "t.json"), R"("name":"core::square")"));
  CHECK(contains(shell.run("keyway --with Trace call square '[3]'").err, "core::square  CPU"));
  CHECK(shell.output("keyway call with_names '[3]' '[N]'") == "int64[1] on cpu\n[3]\nnames: [\"N\"]\n");
  CHECK(contains(shell.output("keyway call to_sparse '[0,3]'"), "values: int64[1] on cpu\n[3]"));
}

TEST_CASE("explain shows the winner and runs nothing") {
  const Shell shell;
  const std::string text = shell.output("keyway --with Verify explain pow '[2]' -1");
  CHECK(contains(text, "CPU from argument 'self'"));
  CHECK(contains(text, "Runs, in order:\n  Verify: fallback at verify.cpp:"));
  CHECK(contains(text, "in 'cpu'\nPassed over:"));
}

TEST_CASE("check prints a table and a command that fails again") {
  const Shell shell;
  CHECK(contains(shell.output(R"(keyway --plugin "$PLUGINS/libcchip.so" check cchip --only core::fill_)"),
                 "core::fill_ "));
  const Shell::Outcome failed = shell.run(
      R"(cp "$PLUGINS/libtpu.so" "it's \$here.so" && keyway --plugin "it's \$here.so" check tpu --only core::square/0)");
  CHECK(failed.status == 1);
  shell.check_fails("cd /; " + failed.out.substr(failed.out.find("keyway --plugin")), 1, "tpu failed 1 of");
}

TEST_CASE("new refuses a bad name or an existing folder and writes nothing") {
  const Shell shell;
  for (const char* name : {"''", "a/b", "../up", "9lives", "'a b'", "my-op", "'$(x)'", "größe"})
    shell.check_fails(kw::concat("keyway new op ", name), 1, "cannot be a name");
  for (const char* name : {"cpu", "Meta", "CUDA", "core", "trace", "int8"})
    shell.check_fails(kw::concat("keyway new backend ", name), 1, "already the name");
  shell.check_fails("keyway new layer x", 2, "KIND");
  CHECK(std::filesystem::is_empty(shell.path()));
  shell.check_fails("mkdir mine && keyway new op mine", 1, "already exists");
  shell.check_fails("touch file && keyway new op file", 1, "exists");
  CHECK(std::filesystem::is_empty(shell.path() / "mine"));
}

TEST_CASE("a literal is read exactly or refused for its real cause") {
  const Shell shell;
  CHECK(shell.output("keyway call add 'int64:[9007199254740993.0,-12.5e1,0.0e-9]' 0") ==
        "int64[3] on cpu\n[9007199254740993, -125, 0]\n");
  CHECK(shell.output("keyway call add 'uint64:[1.8446744073709551615e19]' 0") ==
        "uint64[1] on cpu\n[18446744073709551615]\n");
  CHECK(shell.output("keyway call add 'float64:[1e-400]' 0") == "float64[1] on cpu\n[0.0]\n");
  CHECK(shell.output("keyway call equal 'bfloat16:[9259400833873739777]' 'uint64:[9295429630892703744]'") == "true\n");
  for (const char* word : {"int64:[1.00000000000000001]", "bool:[1e-400]", "int64:[9007199254740993+0j]", "int8:[nan]"})
    shell.check_fails(kw::concat("keyway call square '", word, "'"), 1, "is not a value of");
  shell.check_fails("keyway call square 'float64:[1e400]'", 1, "is not a value of float64.\n");
  for (const char* word : {"(1,2,3)", "1,2,3", "{1,2}", "1 2", "0x10", "1_000"})
    shell.check_fails(kw::concat("keyway call square '", word, "'"), 1, "square brackets");
  shell.check_fails("keyway call square 'float:[1]'", 1, "'float' is not a dtype");
  shell.check_fails("keyway call square 'my data.npy'", 1, "No such file");
}

TEST_CASE("a full disk is a refusal whatever was being printed") {
  for (const char* words : {"--version", "--help", "call --help", "ops"})
    Shell().check_fails(kw::concat("keyway ", words, " >/dev/full"), 1, "standard output");
}

TEST_CASE("a file of two raw bytes for each element is read as bfloat16 when asked") {
  const Shell shell;
  std::string header = "{'descr': '<V2', 'fortran_order': False, 'shape': (2,), }";
  header.resize(117, ' ');
  write_file(shell / "x.npy", std::string("\x93NUMPY\x01\x00\x76\x00", 10) + header + "\n\xc0\x3f\x40\xc0");
  CHECK(shell.output("keyway call square bfloat16:x.npy") == "bfloat16[2] on cpu\n[2.25, 9.0]\n");
  shell.check_fails("keyway call square x.npy", 1, "bfloat16:");
}

TEST_CASE("call reads and saves the storage dtypes") {
  const Shell shell;
  CHECK(shell.output("keyway call to '[1.1,500]' float8_e4m3fn") == "float8_e4m3fn[2] on cpu\n[1.125, nan]\n");
  CHECK(shell.output("keyway call clone 'float8_e5m2:[3,-0.5]' -o x.npy && keyway call square x.npy") ==
        "float8_e5m2[2] on cpu\nfloat32[2] on cpu\n[9.0, 0.25]\n");
  shell.check_fails("keyway call clone 'float8_e4m3fnuz:[300]'", 1, "not a value of float8_e4m3fnuz");
  shell.check_fails("keyway call clone 'float8_e8m0fnu:[2]'", 1, "view.dtype");

  shell.output("keyway call view 'uint8:[56,192]' float8_e8m0fnu -o raw.npy");
  CHECK(shell.output("keyway call clone float8_e8m0fnu:raw.npy") == "float8_e8m0fnu[2] on cpu\n[0x38, 0xc0]\n");
  CHECK(shell.output("keyway call clone float8_e4m3fn:raw.npy") == "float8_e4m3fn[2] on cpu\n[1.0, -2.0]\n");
  shell.check_fails("keyway call clone raw.npy", 1, "float8_e4m3fn:x.npy");
  std::string file = read_file(shell / "raw.npy");
  write_file(shell / "e5m2.npy", file.replace(file.find("|V1"), 3, "<f1"));  // as ml_dtypes saves it
  CHECK(shell.output("keyway call clone e5m2.npy") == "float8_e5m2[2] on cpu\n[0.5, -2.0]\n");
}

TEST_CASE("call takes the shape operators") {
  const Shell shell;
  CHECK(shell.output("keyway call slice '[0,1,2,3]' start=1 step=2") == "int64[2] on cpu\n[1, 3]\n");
  CHECK(shell.output("keyway call view '[[1,2]]' '[-1]'") == "int64[2] on cpu\n[1, 2]\n");
  CHECK(shell.output("keyway call squeeze '[[7]]' 0") == "int64[1] on cpu\n[7]\n");
  CHECK(shell.output("keyway call clone '[7]' memory_format=contiguous_format") == "int64[1] on cpu\n[7]\n");
  CHECK(shell.output("keyway call zeros '[2]' int8") == "int8[2] on cpu\n[0, 0]\n");
}

TEST_CASE("call fails if the device does after the kernel has returned") {
  const Shell shell;
  shell.check_fails(R"(keyway --plugin "$PLUGINS/libfaulting.so" call faulting::fault '[1]' --device faulting:1)", 1,
                    "has faulted");
}

TEST_CASE("devices lists each device or says why it cannot") {
  const Shell shell;
  const std::string out =
      shell.output(R"(keyway --plugin "$PLUGINS/libfaulting.so" --plugin "$PLUGINS/libnpu.so" devices | tr -s ' ')");
  CHECK(out.starts_with("device name memory dtypes\ncpu - "));
  CHECK(contains(out, "\nfaulting:0 Lazy 0 1.0 GiB all\nfaulting:1 Lazy 1 1.0 GiB all\nnpu - - all\n"));
  CHECK(contains(shell.output(R"(keyway --plugin "$PLUGINS/libnarrow.so" devices | tr -s ' ')"), "GiB float32\n"));
  shell.check_fails("keyway --plugin absent devices", 1, "no installed plugin has that name");
}

TEST_CASE("check names the case that crashes") {
  const Shell shell;
  shell.check_fails(R"(ulimit -c 0; keyway --plugin "$PLUGINS/libcrashing.so" check cpu --only 'crashing::*'; exit $?)",
                    128 + SIGSEGV, "in the case crashing::f/1. To run it alone:\n  keyway --plugin ");
}

TEST_CASE("check writes a report for CI whether or not it passes") {
  const Shell shell;
  shell.output("keyway check cpu --only square_/0 --junit good.xml");
  CHECK(contains(read_file(shell / "good.xml"), R"(tests="1" failures="0")"));
  shell.check_fails(R"(keyway --plugin "$PLUGINS/libtpu.so" check tpu --only square/0 --junit bad.xml)", 1,
                    "tpu failed");
  CHECK(contains(read_file(shell / "bad.xml"), "<failure message=\"1 of its cases failed\">core::square/0"));
  CHECK(shell.output("keyway check cpu --only square_/0 --junit /dev/stdout").starts_with("<?xml"));
}

TEST_CASE("check shows progress only on a terminal") {
  const Shell shell;
  CHECK(shell.run("keyway check cpu --only square_").err.empty());
  CHECK(contains(shell.output(R"(script -qec '"$KEYWAY" check cpu --only square_' /dev/null </dev/null)"),
                 "case 1: core::square_/0"));
}
