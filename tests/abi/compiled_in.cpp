// What the headers compile into plugins and programs, and no export of libkeyway shows: the structs that plugins
// return, and constants. One exported function mentions them all, so that compare.sh can hold them to a baseline. It is
// built with -fno-access-control.
#include <keyway/c_api.h>
#include <keyway/keyway.h>
#include <keyway/loop_plan.h>
#include <keyway/sparse.h>

namespace keyway::compiled_in {

using Numbers = detail::Signature<void, bool, int64_t, double, std::complex<double>, Scalar>;
using Places = detail::Signature<Tensor, Device, DType, Layout, TensorOptions, IValue>;
using Containers = detail::Signature<std::tuple<std::string, std::vector<Tensor>>, std::string_view, ListRef<int64_t>,
                                     std::optional<Tensor>, std::array<double, 2>, std::map<std::string, bool>>;

constexpr uint64_t released_element_sizes() {
  uint64_t digits = 0;
  for (int dtype = 0; dtype <= static_cast<int>(DType::Complex128); ++dtype)
    digits = (digits * 17) + static_cast<uint64_t>(element_size(static_cast<DType>(dtype)));
  return digits;
}

enum class Constant : uint64_t {
  MaxTypeIds = kMaxTypeIds,
  MaxRank = kMaxRank,
  MaxNesting = kMaxNesting,
  MaxOperands = kMaxOperands,
  MaxArguments = kMaxArguments,
  MaxSchemaBytes = kMaxSchemaBytes,
  MaxMessageBytes = kMaxMessageBytes,
  InlineDims = Dims::kInline,
  Cpu = kCPU.index(),
  Meta = kMeta.index(),
  Composite = kComposite.index(),
  ElementSizes = released_element_sizes(),
  Owned = IValue::kOwned,
  Borrowed = IValue::kBorrowed,
  HasHeader = IValue::kHasHeader,
  ItemKindShift = IValue::kItemKindShift,
  LengthShift = IValue::kLengthShift,
  StorageSize = sizeof(Storage),
  StorageMemory = offsetof(Storage, memory_),
  StorageBytes = offsetof(Storage, bytes_),
  StorageVersion = offsetof(Storage, version_),
  StoragePins = offsetof(Storage, pins_),
  StorageDevice = offsetof(Storage, device_),
  StorageGrowable = offsetof(Storage, growable_),
  DenseKind = TensorImpl::kKind,
  SparseKind = SparseImpl::kKind,
  NumbersCode = Numbers::kCode,
  PlacesCode = Places::kCode,
  ContainersCode = Containers::kCode,
  CComposite = static_cast<uint64_t>(KEYWAY_COMPOSITE),
  CInvalidArgument = KEYWAY_INVALID_ARGUMENT,
  COutOfMemory = KEYWAY_OUT_OF_MEMORY,
  CBackendFailed = KEYWAY_BACKEND_FAILED,
  COpaque = KEYWAY_OPAQUE,
  CComplex128 = KEYWAY_COMPLEX128,
  CSparse = KEYWAY_SPARSE,
};

KEYWAY_API void mention(Constant /*constant*/, PluginInfo /*plugin*/, KwPlugin /*c_plugin*/, IValue::Kind /*kind*/,
                        DType /*dtype*/, Layout /*layout*/, ErrorCode /*code*/) {}

}  // namespace keyway::compiled_in
