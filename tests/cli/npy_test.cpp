#include "npy.h"

#include <sstream>

#include "support/test.h"

using namespace std::string_literals;

namespace {

std::string npy(const std::string& header, const std::string& data, char version = 1) {
  return "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size()) + std::string(version == 1 ? 1 : 3, '\0') +
         header + data;
}

std::string npy(const char* descr, const char* shape, const std::string& data) {
  return npy(kw::concat("{'descr': ", descr, ", 'fortran_order': False, 'shape': ", shape, ", }\n"), data);
}

Tensor read(const std::string& bytes) {
  std::istringstream stream(bytes);
  return kw::cli::read_npy(stream);
}

}  // namespace

TEST_CASE("every dtype and layout survives a round trip") {
  const TemporaryFolder folder;
  for (const DType dtype : arithmetic_dtypes()) {
    const Tensor grid = counting({3, 4}, dtype);
    for (const Tensor& tensor : {grid, kw::transpose(grid, 0, 1), kw::as_strided(grid, {2}, {5}, 1),
                                 counting({}, dtype), counting({0, 2}, dtype)}) {
      kw::cli::save_npy(folder / "x.npy", tensor);
      const Tensor back = kw::cli::load_npy(folder / "x.npy");
      CHECK(back.dtype() == (dtype == DType::BFloat16 ? DType::Float32 : dtype));
      CHECK(back.sizes().to_vector() == tensor.sizes().to_vector());
      CHECK(values_of(back) == values_of(tensor));
    }
  }
}

TEST_CASE("a saved file has NumPy's layout") {
  const TemporaryFolder folder;
  kw::cli::save_npy(folder / "x.npy", kw::tensor<int16_t>({1, 2}));
  const std::string header = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }";
  CHECK(read_file(folder / "x.npy") == npy(header + std::string(117 - header.size(), ' ') + "\n", "\1\0\2\0"s));
}

TEST_CASE("other writers' headers and byte orders are read") {
  CHECK(values_of(read(npy("'>i2'", "(2,)", "\1\0\0\2"s))) == Doubles{256, 2});
  CHECK(values_of<std::complex<float>>(read(npy("'>c8'", "()", "\x3f\x80\0\0\x40\0\0\0"s)))[0] ==
        std::complex<float>(1, 2));
  CHECK(values_of(read(npy("'|b1'", "(2L,)", "\0\xff"s))) == Doubles{0, 1});
  for (const char version : {'\1', '\2', '\3'}) {
    CHECK(values_of(read(npy(R"({"shape":(2,2),"fortran_order":True,"descr":"u1"})", "\1\2\3\4", version))) ==
          Doubles{1, 3, 2, 4});
  }
}

TEST_CASE("a broken file is refused with the cause") {
  KEYWAY_REFUSES(read(""), Io, "empty");
  KEYWAY_REFUSES(read("1,2,3\n"), Io, "not a .npy");
  KEYWAY_REFUSES(read("PK\3\4rest"), Io, ".npz");
  KEYWAY_REFUSES(read(npy("{}", "", 4)), Io, "version 4");
  KEYWAY_REFUSES(read(npy("{}", "")), Io, "lacks");
  KEYWAY_REFUSES(read(npy("'<f4'", "(1,)", "").substr(0, 30)), Io, "header");
  KEYWAY_REFUSES(read(npy("'<f4'", "(3000000000000,)", "abcd")), Io, "cut short");
  KEYWAY_REFUSES(read(npy("'<f4'", "(-1,)", "")), Io, "size");
  KEYWAY_REFUSES(read(npy("'<f4'", "(4611686018427387904, 4)", "")), Limit, "too large");
  KEYWAY_REFUSES(read(npy("'|O'", "(1,)", "")), Io, "'|O'");
  KEYWAY_REFUSES(read(npy("[('a', '<i4')]", "(1,)", "abcd")), Io, "records");
}
