#include "builtin/transfer.h"

#include <keyway/buffer.h>

#include <algorithm>
#include <numeric>

#include "meta/dim_order.h"

namespace keyway::detail {

Transfer::Transfer(Tensor to, Tensor from) : to_(std::move(to)), from_(std::move(from)), width_(to_.element_size()) {
  const Tensor& on_device = to_.device().is_cpu() ? from_ : to_;
  find_dims(on_device);
  if (has_pitched_copy(on_device.device())) choose_rows_and_planes();
}

void Transfer::find_dims(const Tensor& on_device) {
  for (const size_t index : DimOrder({on_device}, on_device.sizes().size())) {
    const Dim dim{.size = to_.sizes()[index],
                  .to = to_.strides()[index] * to_.element_size(),
                  .from = from_.strides()[index] * from_.element_size()};
    if (dim.size == 1) continue;
    Dim* inner = others_.empty() ? nullptr : &others_.back();
    if (inner == nullptr && dim.to == width_ && dim.from == width_) {
      width_ *= dim.size;
    } else if (inner != nullptr && dim.to == inner->to * inner->size && dim.from == inner->from * inner->size) {
      inner->size *= dim.size;
    } else {
      others_.push_back(dim);
    }
  }
}

void Transfer::choose_rows_and_planes() {
  const auto take_longest = [&] {
    const auto length = [&](const Dim& dim) { return dim.to >= width_ && dim.from >= width_ ? dim.size : 0; };
    const auto longest = std::ranges::max_element(others_, {}, length);
    if (longest == others_.end() || length(*longest) == 0) return Dim();
    const Dim taken = *longest;
    others_.erase(longest);
    return taken;
  };
  const Dim longest = take_longest();
  const Dim second = take_longest();
  rows_ = longest;
  if (second.size == 1) return;

  const auto [inner, outer] = std::minmax(longest, second, [](const Dim& a, const Dim& b) { return a.to < b.to; });
  // The least step that suits both sides. One of second.size or more saves nothing, so nothing larger is worked out.
  const auto whole_rows = [&](int64_t row, int64_t plane) { return std::min(row / std::gcd(row, plane), second.size); };
  const auto past_rows = [count = inner.size](int64_t row, int64_t plane) {
    return ((count * row) + plane - 1) / plane;
  };
  const int64_t unit = std::lcm(whole_rows(inner.to, outer.to), whole_rows(inner.from, outer.from));
  const int64_t least = std::max(past_rows(inner.to, outer.to), past_rows(inner.from, outer.from));
  const int64_t step = (least + unit - 1) / unit * unit;
  if (step >= second.size) return others_.push_back(second);
  rows_ = inner;
  planes_ = outer;
  plane_step_ = step;
}

int64_t Transfer::count() const {
  int64_t count = plane_step_;
  for (const Dim& dim : others_) count *= dim.size;
  return count;
}

void Transfer::copy_once(std::byte* to, const std::byte* from, int64_t first_plane) const {
  if (rows_.size == 1) return copy_bytes(to, to_.device(), from, from_.device(), static_cast<size_t>(width_));
  const int64_t planes = (planes_.size - first_plane + plane_step_ - 1) / plane_step_;
  const auto side = [&](const std::byte* start, Device device, int64_t row, int64_t plane) {
    return PitchedCopy::Side{.start = place_of(start + (first_plane * plane), device),
                             .row_pitch = static_cast<size_t>(row),
                             .plane_pitch = static_cast<size_t>(planes > 1 ? plane * plane_step_ : row * rows_.size)};
  };
  copy_pitched({.to = side(to, to_.device(), rows_.to, planes_.to),
                .from = side(from, from_.device(), rows_.from, planes_.from),
                .width = static_cast<size_t>(width_),
                .rows = static_cast<size_t>(rows_.size),
                .planes = static_cast<size_t>(planes)});
}

void Transfer::run() const {
  const int64_t loops = count() / plane_step_;
  for (int64_t number = 0; number < loops; ++number) {
    auto* to = static_cast<std::byte*>(to_.raw_data());
    const auto* from = static_cast<const std::byte*>(from_.raw_data());
    int64_t left = number;
    for (const Dim& dim : others_) {
      to += left % dim.size * dim.to;
      from += left % dim.size * dim.from;
      left /= dim.size;
    }
    for (int64_t first_plane = 0; first_plane < plane_step_; ++first_plane) copy_once(to, from, first_plane);
  }
}

}  // namespace keyway::detail
