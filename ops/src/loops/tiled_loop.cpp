// Cuts a LoopPlan into tiles, and gives each to a BlockKernel as plain arrays.
#include <keyway/loops.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>

namespace keyway {
namespace {

// Of each operand's buffer, so that all of them stay in the first-level cache.
constexpr int64_t kBufferBytes = 4096;
// Of a tile that needs no buffer. Between tiles a thread looks whether another has ended the loop.
constexpr int64_t kLongRow = 16384;
// A tile over an operand that runs the other way has about this many columns, so that both use whole cache lines.
constexpr int64_t kCrossedColumns = 16;

int64_t divide_up(int64_t a, int64_t b) { return (a / b) + (a % b != 0 ? 1 : 0); }

// A tile is some columns (dimension 0) of some rows (dimension 1), at one index of the other dimensions.
class TiledLoop {
 public:
  // `result` is given if the first operand is an output.
  TiledLoop(const BlockKernel& kernel, std::optional<DType> result, ListRef<Operand> operands)
      : plan_(operands), kernel_(kernel), first_input_(result ? 1 : 0) {
    if (!plan_.device.is_cpu())
      fail(ErrorCode::DeviceMismatch, "A CPU loop cannot run over tensors on ", plan_.device, ".");
    if (plan_.rank == 1) {
      plan_.sizes[plan_.rank++] = 1;
      std::fill_n(plan_.strides[1], plan_.operand_count, 0);
    }
    if (result) choose_output_converters(*result);
    for (size_t k = first_input_; k < plan_.operand_count; ++k) {
      converters_[k] = kernel.converters(kernel.dtypes[k], plan_.dtypes[k]);
      plain_[k] = plan_.dtypes[k] == kernel.dtypes[k] && plan_.strides[0][k] == element_size(plan_.dtypes[k]);
    }
    if (plan_.numel != 0) choose_tiles();
  }

  bool run() {
    if (plan_.numel == 0) return true;
    const int64_t tiles = across_ * down_ * (plan_.numel / plan_.sizes[0] / plan_.sizes[1]);
    if (plan_.numel < 2 * kernel_.grain) {
      run_tiles(0, tiles);
    } else {
      parallel_for(0, tiles, divide_up(kernel_.grain, columns_ * rows_),
                   [this](int64_t begin, int64_t end) { run_tiles(begin, end); });
    }
    return !stopped_.load(std::memory_order_relaxed);
  }

 private:
  struct Tile {
    int64_t columns;
    int64_t rows;
    std::array<std::byte*, kMaxOperands> corners;
  };
  struct alignas(64) Buffer {
    std::byte bytes[kBufferBytes];
  };

  void choose_output_converters(DType result) {
    const DType computed = kernel_.dtypes[0];
    const bool rounds = result != computed && result != plan_.dtypes[0];
    stored_ = rounds ? result : computed;
    round_ = rounds ? kernel_.converters(result, computed) : nullptr;
    converters_[0] = kernel_.converters(plan_.dtypes[0], stored_);
    plain_[0] = !rounds && plan_.dtypes[0] == computed && plan_.strides[0][0] == element_size(computed);
  }

  // If an operand's memory runs along another dimension than the first's, makes that one the rows.
  bool find_crossing() {
    for (size_t k = 1; k < plan_.operand_count; ++k) {
      size_t best = 0;
      for (size_t dim = 1; dim < plan_.rank; ++dim) {
        if (plan_.strides[dim][k] != 0 && plan_.strides[dim][k] < plan_.strides[best][k]) best = dim;
      }
      if (best == 0) continue;
      std::swap(plan_.sizes[1], plan_.sizes[best]);
      if (best != 1) std::swap_ranges(plan_.strides[1], plan_.strides[1] + plan_.operand_count, plan_.strides[best]);
      return true;
    }
    return false;
  }

  void choose_tiles() {
    int64_t widest = round_ != nullptr ? element_size(stored_) : 1;
    for (size_t k = 0; k < plan_.operand_count; ++k) widest = std::max(widest, element_size(kernel_.dtypes[k]));
    const int64_t room = kBufferBytes / widest;
    const bool all_plain = std::all_of(plain_.begin(), plain_.begin() + plan_.operand_count, std::identity());
    if (all_plain && plan_.sizes[0] * widest >= kBufferBytes / 8) {
      columns_ = std::min(plan_.sizes[0], kLongRow);
      rows_ = 1;
    } else {
      columns_ = std::min(plan_.sizes[0], find_crossing() ? std::max(kCrossedColumns, room / plan_.sizes[1]) : room);
      rows_ = std::min(plan_.sizes[1], room / columns_);
    }
    across_ = divide_up(plan_.sizes[0], columns_);
    down_ = divide_up(plan_.sizes[1], rows_);
  }

  Tile locate(int64_t number) const {
    const int64_t column = (number % across_) * columns_;
    const int64_t row = (number / across_ % down_) * rows_;
    Tile tile{std::min(columns_, plan_.sizes[0] - column), std::min(rows_, plan_.sizes[1] - row), {}};
    for (size_t k = 0; k < plan_.operand_count; ++k) {
      tile.corners[k] = plan_.data[k] + (column * plan_.strides[0][k]) + (row * plan_.strides[1][k]);
    }
    int64_t rest = number / across_ / down_;
    for (size_t dim = 2; rest != 0; rest /= plan_.sizes[dim++]) {
      for (size_t k = 0; k < plan_.operand_count; ++k)
        tile.corners[k] += (rest % plan_.sizes[dim]) * plan_.strides[dim][k];
    }
    return tile;
  }

  // Calls `move(place, its stride, index in the buffer, its step, count)` for each line of the operand's tile.
  template <class Move>
  void for_each_line(const Tile& tile, size_t k, const Move& move) const {
    const int64_t along = plan_.strides[0][k];
    const int64_t down = plan_.strides[1][k];
    if (tile.rows == 1 || down == along * tile.columns)
      return move(tile.corners[k], along, 0, 1, tile.rows * tile.columns);
    if (down != 0 && down < along ? tile.rows >= 8 : tile.columns < 8 && tile.rows > tile.columns) {
      for (int64_t i = 0; i < tile.columns; ++i) move(tile.corners[k] + (i * along), down, i, tile.columns, tile.rows);
    } else {
      for (int64_t i = 0; i < tile.rows; ++i)
        move(tile.corners[k] + (i * down), along, i * tile.columns, 1, tile.columns);
    }
  }

  void gather(const Tile& tile, size_t k, Buffer& buffer) const {
    const int64_t size = element_size(kernel_.dtypes[k]);
    for_each_line(tile, k, [&](const std::byte* place, int64_t stride, int64_t index, int64_t step, int64_t count) {
      converters_[k](buffer.bytes + (index * size), step * size, place, stride, count);
    });
  }

  void scatter(const Tile& tile, const Buffer& computed, Buffer& spare) const {
    const int64_t size = element_size(stored_);
    if (round_ != nullptr)
      round_(spare.bytes, size, computed.bytes, element_size(kernel_.dtypes[0]), tile.columns * tile.rows);
    const Buffer& buffer = round_ != nullptr ? spare : computed;
    for_each_line(tile, 0, [&](std::byte* place, int64_t stride, int64_t index, int64_t step, int64_t count) {
      converters_[0](place, stride, buffer.bytes + (index * size), step * size, count);
    });
  }

  void run_tiles(int64_t begin, int64_t end) {
    std::array<Buffer, kMaxOperands + 1> buffers;
    std::array<Tile, kMaxOperands> held;  // what each input's buffer has, so that a repeated tile is gathered once
    for (size_t k = 0; k < plan_.operand_count; ++k) held[k].rows = 0;
    std::array<void*, kMaxOperands> arrays{};
    for (int64_t number = begin; number < end && !stopped_.load(std::memory_order_relaxed); ++number) {
      const Tile tile = locate(number);
      for (size_t k = 0; k < plan_.operand_count; ++k) {
        const bool in_place =
            plain_[k] && (tile.rows == 1 || plan_.strides[1][k] == plan_.strides[0][k] * tile.columns);
        arrays[k] = in_place ? tile.corners[k] : buffers[k].bytes;
        if (in_place || k < first_input_) continue;
        if (held[k].rows == tile.rows && held[k].columns == tile.columns && held[k].corners[k] == tile.corners[k])
          continue;
        gather(tile, k, buffers[k]);
        held[k] = tile;
      }
      if (!kernel_.run(kernel_.context, arrays.data(), tile.columns * tile.rows))
        stopped_.store(true, std::memory_order_relaxed);
      if (first_input_ == 1 && arrays[0] == buffers[0].bytes) scatter(tile, buffers[0], buffers.back());
    }
  }

  LoopPlan plan_;
  const BlockKernel& kernel_;
  size_t first_input_;
  std::array<Converter, kMaxOperands> converters_{};
  std::array<bool, kMaxOperands> plain_{};  // each row is already the array that the kernel wants
  Converter round_ = nullptr;   // to the result's dtype, where that is neither the kernel's nor the output's
  DType stored_ = DType::Bool;  // what the output is converted from
  int64_t columns_ = 0;
  int64_t rows_ = 0;
  int64_t across_ = 0;
  int64_t down_ = 0;
  std::atomic<bool> stopped_{false};
};

// Small contiguous operands of the kernel's own dtypes need no plan. A single value among them is spread over a buffer.
[[gnu::always_inline]] inline std::optional<bool> run_unplanned(const BlockKernel& kernel, size_t first_input,
                                                                ListRef<Operand> operands) {
  constexpr int64_t kSpreadBytes = 256;
  const Tensor* first = operands.empty() || operands.size() > kMaxOperands ? nullptr : operands[0].tensor();
  if (first == nullptr || first->numel() >= 2 * kernel.grain || first->numel() == 0) return std::nullopt;
  const int64_t count = first->numel();
  std::array<void*, kMaxOperands> arrays;
  alignas(64) std::byte spread[kMaxOperands][kSpreadBytes];
  for (size_t k = 0; k < operands.size(); ++k) {
    const Tensor* tensor = operands[k].tensor();
    const DType dtype = kernel.dtypes[k];
    if (!operands[k].device().is_cpu()) return std::nullopt;
    if (tensor != nullptr && tensor->is_contiguous() && tensor->dtype() == dtype &&
        (k == 0 || tensor->sizes() == first->sizes())) {
      arrays[k] = tensor->raw_data();
    } else if (k >= first_input && operands[k].sizes().empty() && count * element_size(dtype) <= kSpreadBytes) {
      arrays[k] = spread[k];
      kernel.converters(dtype, operands[k].dtype())(spread[k], element_size(dtype), operands[k].data(), 0, count);
    } else {
      return std::nullopt;
    }
  }
  return kernel.run(kernel.context, arrays.data(), count);
}

[[gnu::noinline]] bool run_tiled(const BlockKernel& kernel, std::optional<DType> result, ListRef<Operand> operands) {
  return TiledLoop(kernel, result, operands).run();
}

}  // namespace

[[gnu::flatten]] void map_blocks(const BlockKernel& kernel, DType result, ListRef<Operand> operands) {
  if (!operands.empty() && operands[0].tensor() == nullptr)
    fail(ErrorCode::InvalidArgument, "A loop's output cannot be a Scalar.");
  if (result != kernel.dtypes[0] || !run_unplanned(kernel, 1, operands).has_value())
    run_tiled(kernel, result, operands);
}

[[gnu::flatten]] bool all_blocks(const BlockKernel& kernel, ListRef<Operand> operands) {
  const std::optional<bool> answer = run_unplanned(kernel, 0, operands);
  return answer.has_value() ? *answer : run_tiled(kernel, std::nullopt, operands);
}

}  // namespace keyway
