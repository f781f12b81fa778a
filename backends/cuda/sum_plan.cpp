#include "sum_plan.h"

#include <vector>

namespace keyway::cuda {
namespace {

// 2^18 threads fill any GPU, and a warp has 2^5.
constexpr int kBusyBits = 18;
constexpr int kWarpBits = 5;

// The strides are in bytes. A summed dimension has none in the result.
struct Dim {
  int64_t size;
  int64_t from;
  int64_t to = 0;
};

struct Shape {
  std::vector<Dim> kept;    // the nearest in memory first
  std::vector<Dim> summed;  // the lowest bits first
  DType dtype;
  DType result;
};

int bits_for(int64_t count) { return static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1))); }

// A summed dimension joins the next only if it has no padding.
void append(std::vector<Dim>& dims, Dim dim, bool summed) {
  if (dim.size == 1) return;
  if (!dims.empty()) {
    Dim& last = dims.back();
    if (dim.from == last.from * last.size && dim.to == last.to * last.size &&
        (!summed || std::has_single_bit(static_cast<uint64_t>(last.size)))) {
      last.size *= dim.size;
      return;
    }
  }
  dims.push_back(dim);
}

Shape shape_of(const Tensor& self, ListRef<int64_t> size) {
  Shape shape{.dtype = self.dtype(), .result = sum_type(self.dtype())};
  const size_t added = self.sizes().size() - size.size();
  std::vector<Dim> kept;
  int64_t to = element_size(shape.result);
  for (size_t dim = self.sizes().size(); dim-- > 0;) {
    const int64_t count = self.sizes()[dim];
    if (count == 1) continue;
    const int64_t from = self.strides()[dim] * self.element_size();
    if (dim < added || size[dim - added] == 1) {
      append(shape.summed, {count, from}, true);
    } else {
      kept.push_back({count, from, std::exchange(to, to * count)});
    }
  }
  std::ranges::sort(kept, {}, [](const Dim& dim) { return std::pair(dim.from, dim.to); });
  for (const Dim& dim : kept) append(shape.kept, dim, false);
  if (shape.summed.empty()) shape.summed.push_back({1, std::numeric_limits<int32_t>::max()});
  return shape;
}

// How a term's bits are shared out.
struct Split {
  bool lanes_are_terms = false;
  bool has_partials = false;
  int lanes = 0;
  int all_bits = 0;
  int low_bits = 0;
  int team_bits = 0;
};

Split split_terms(const Shape& shape, bool may_leave_partials) {
  Split split{.lanes_are_terms = shape.kept.empty() || shape.summed[0].from < shape.kept[0].from,
              .lanes = static_cast<int>(sum_lanes(static_cast<size_t>(element_size(shape.dtype))))};
  for (const Dim& dim : shape.summed) split.all_bits += bits_for(dim.size);
  int64_t packs = 1;
  for (const Dim& dim : shape.kept) packs *= dim.size;
  if (split.lanes_are_terms) {
    split.low_bits = std::min(bits_for(split.lanes), bits_for(shape.summed[0].size));
    split.lanes = 1 << split.low_bits;
  } else {
    packs = packs / shape.kept[0].size * (((shape.kept[0].size - 1) / split.lanes) + 1);
  }

  // 2^spread threads share a pack: enough to fill the GPU, while each still has two groups of loads. Along the terms,
  // even one group each is worth it, so that a warp reads neighbours.
  const int spare = std::max(split.all_bits - split.low_bits - static_cast<int>(kGroupBits), 0);
  int spread = std::max(std::min(kBusyBits - bits_for(packs), spare - 1), 0);
  if (split.lanes_are_terms) spread = std::max(spread, std::min(spare, kWarpBits));
  // Along a kept dimension, a block needs several packs side by side if it is to read whole cache lines.
  const int largest_team = split.lanes_are_terms ? kBlockBits : std::max(kWarpBits, kBlockBits - bits_for(packs));
  // A second launch must give more than four times the threads to pay for itself.
  split.has_partials = may_leave_partials && spread > largest_team + 2;
  split.team_bits = split.has_partials ? kWarpBits : std::min(spread, largest_team);
  if (split.has_partials) split.low_bits += spread - split.team_bits;
  return split;
}

// `group_bit` is the lowest of the bits in which a group's terms differ.
void describe_terms(SumPass& pass, const std::vector<Dim>& summed, int group_bit) {
  for (const Dim& dim : summed) {
    const int bits = bits_for(dim.size);
    pass.terms[pass.term_rank++] = {dim.from, dim.size, static_cast<uint32_t>(bits)};
    if (group_bit < bits || pass.term_rank == summed.size()) break;
    group_bit -= bits;
  }
  const size_t last = pass.term_rank - 1;
  for (int64_t number = 0; SumPass::Leaf & leaf : pass.leaves) {
    int64_t rest = number++ << group_bit;
    bool exists = true;
    for (size_t dim = last; dim < summed.size(); ++dim) {
      const int64_t padded = int64_t{1} << bits_for(summed[dim].size);
      const int64_t index = rest % padded;
      rest /= padded;
      exists = exists && index < summed[dim].size;
      if (exists) leaf.offset += index * summed[dim].from;
      if (dim == last) leaf.size = summed[dim].size - index;
    }
    if (!exists || rest != 0) leaf.size = 0;
  }
}

// `loops` are the grid's, with the strides of the sums that this pass writes.
std::optional<SumPass> make_pass(const Shape& shape, const Split& split, const std::vector<Dim>& loops,
                                 size_t low_loop) {
  const int levels = std::max(split.all_bits - split.low_bits - split.team_bits - static_cast<int>(kGroupBits), 0);
  if (shape.summed.size() > detail::kLaunchRank || levels > static_cast<int>(kMostLevels)) return std::nullopt;
  SumPass pass{.to_dtype = split.has_partials ? compute_type(shape.result) : shape.result,
               .row_size = loops[0].size,
               .lane_stride = split.lanes_are_terms ? shape.summed[0].from : loops[0].from,
               .lanes = split.lanes,
               .lanes_are_terms = split.lanes_are_terms,
               .adds_lanes = split.lanes_are_terms && !split.has_partials,
               .low_bits = static_cast<uint32_t>(split.low_bits),
               .team_bits = static_cast<uint32_t>(split.team_bits),
               .levels = static_cast<uint32_t>(levels)};
  describe_terms(pass, shape.summed, split.low_bits + split.team_bits + levels);
  for (size_t loop = 0; loop < loops.size(); ++loop) {
    const int64_t strides[] = {loops[loop].from, loops[loop].to, loop == low_loop ? 1 : 0};
    if (loop == 0) std::ranges::copy(strides, pass.row_strides);
    const int64_t size = loop == 0 ? ((loops[0].size - 1) / split.lanes) + 1 : loops[loop].size;
    if (!pass.grid.add(size, strides)) return std::nullopt;
  }
  pass.blocks = ((pass.grid.count() - 1) >> static_cast<uint32_t>(kBlockBits - split.team_bits)) + 1;
  return pass;
}

// With `partials`, the pass may leave partial sums, and then gives their shape there.
std::optional<SumPass> plan_pass(const Shape& shape, std::optional<Shape>* partials) {
  const Split split = split_terms(shape, partials != nullptr);
  std::vector<Dim> loops = shape.kept;
  const size_t low_loop = split.lanes_are_terms ? 0 : loops.size();
  if (split.lanes_are_terms || split.has_partials)
    loops.insert(loops.begin() + static_cast<ptrdiff_t>(low_loop), {int64_t{1} << split.low_bits, 0});
  if (split.has_partials) {
    Shape& next = partials->emplace(Shape{.dtype = compute_type(shape.result), .result = shape.result});
    int64_t stride = element_size(next.dtype);
    for (size_t loop = 0; loop < loops.size(); stride *= loops[loop++].size) {
      (loop == low_loop ? next.summed : next.kept).push_back({loops[loop].size, stride, loops[loop].to});
      loops[loop].to = stride;
    }
  }
  return make_pass(shape, split, loops, low_loop);
}

}  // namespace

std::optional<SumPlan> plan_sum(const Tensor& self, ListRef<int64_t> size) {
  std::optional<Shape> partials;
  const std::optional<SumPass> first = plan_pass(shape_of(self, size), &partials);
  if (!first) return std::nullopt;
  SumPlan plan{.first = *first};
  if (!partials) return plan;
  plan.second = plan_pass(*partials, nullptr);
  if (!plan.second) return std::nullopt;
  plan.partial_count = partials->summed[0].size;
  for (const Dim& dim : partials->kept) plan.partial_count *= dim.size;
  return plan;
}

}  // namespace keyway::cuda
