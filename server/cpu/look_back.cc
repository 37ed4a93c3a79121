#include "server/cpu/look_back.h"

#include <tbb/parallel_pipeline.h>
#include <tbb/task_arena.h>

#include <algorithm>

namespace lookback::cpu {
namespace {

constexpr u64 kBlockTiles = 8;  // small enough to stay in a core's cache

u64 BlocksInFlight() { return u64{2} * tbb::this_task_arena::max_concurrency(); }

}  // namespace

u64 LookBack::Slots(u64 tiles) { return std::min(tiles, BlocksInFlight() * kBlockTiles); }

void LookBack::Run(u64 tiles) const {
  const u64 slots = Slots(tiles);
  const auto on_block = [&](const Stage& stage) {
    return [&stage, tiles, slots](u64 first) {
      for (u64 tile = first; tile < std::min(first + kBlockTiles, tiles); ++tile) {
        stage(tile, tile % slots);
      }
      return first;
    };
  };
  if (tiles <= kBlockTiles) {
    for (const Stage* stage : {&up, &link, &down}) on_block (*stage)(0);
    return;
  }
  u64 next = 0;
  const auto take = [&](tbb::flow_control& control) {
    if (next >= tiles) control.stop();
    return std::exchange(next, next + kBlockTiles);
  };
  using tbb::filter_mode;
  // Blocks leave in order, so that a block's slots are free when a later one takes them.
  tbb::parallel_pipeline(
      BlocksInFlight(),
      tbb::make_filter<void, u64>(filter_mode::serial_in_order, take) &
          tbb::make_filter<u64, u64>(filter_mode::parallel, on_block(up)) &
          tbb::make_filter<u64, u64>(filter_mode::serial_in_order, on_block(link)) &
          tbb::make_filter<u64, u64>(filter_mode::parallel, on_block(down)) &
          tbb::make_filter<u64, void>(filter_mode::serial_in_order, [](u64) {}));
}

}  // namespace lookback::cpu
