#include "server/memory/pool.h"

#include <iterator>

namespace lookback {

Pool::Pool(u64 bytes) : size_(bytes / kAlignment * kAlignment) { AddHole(0, size_); }

std::optional<Pool::Range> Pool::Reserve(u64 bytes) {
  if (bytes > size_) return std::nullopt;
  bytes = Footprint(bytes);
  const auto hole = by_size_.lower_bound({bytes, 0});
  if (hole == by_size_.end()) return std::nullopt;
  const auto [hole_bytes, offset] = *hole;
  RemoveHole(offset, hole_bytes);
  AddHole(offset + bytes, hole_bytes - bytes);
  used_ += bytes;
  return Range{offset, bytes};
}

void Pool::Release(Range range) {
  if (range.bytes == 0) return;
  used_ -= range.bytes;
  if (const auto next = holes_.find(range.offset + range.bytes); next != holes_.end()) {
    range.bytes += next->second;
    RemoveHole(next->first, next->second);
  }
  if (const auto after = holes_.lower_bound(range.offset); after != holes_.begin()) {
    const auto [offset, bytes] = *std::prev(after);
    if (offset + bytes == range.offset) {
      RemoveHole(offset, bytes);
      range = {offset, bytes + range.bytes};
    }
  }
  AddHole(range.offset, range.bytes);
}

void Pool::Clear() {
  holes_.clear();
  by_size_.clear();
  used_ = 0;
  AddHole(0, size_);
}

void Pool::AddHole(u64 offset, u64 bytes) {
  if (bytes == 0) return;
  holes_.emplace(offset, bytes);
  by_size_.emplace(bytes, offset);
}

void Pool::RemoveHole(u64 offset, u64 bytes) {
  holes_.erase(offset);
  by_size_.erase({bytes, offset});
}

}  // namespace lookback
