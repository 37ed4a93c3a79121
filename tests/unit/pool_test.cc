#include "server/memory/pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace lookback {
namespace {

constexpr u64 kUnit = Pool::kAlignment;

TEST(PoolTest, RefusesWhatNoHoleHolds) {
  Pool pool(3 * kUnit);
  const auto first = pool.Reserve(1);
  ASSERT_TRUE(pool.Reserve(kUnit));
  ASSERT_TRUE(first);
  pool.Release(*first);
  EXPECT_FALSE(pool.Reserve(kUnit + 1));
  EXPECT_FALSE(pool.Reserve(~u64{0}));
  EXPECT_EQ(pool.used(), kUnit);
}

// Against a flag for each unit.
TEST(PoolTest, NeverOverlapsAndAlwaysMergesNeighbours) {
  constexpr int kUnits = 64;
  Pool pool(kUnits * kUnit);
  std::vector<bool> taken(kUnits);
  std::vector<Pool::Range> held;
  std::mt19937 random(1);
  const auto mark = [&](Pool::Range range, bool value) {
    for (u64 unit = range.offset / kUnit; unit < (range.offset + range.bytes) / kUnit; ++unit) {
      ASSERT_NE(taken.at(unit), value);
      taken[unit] = value;
    }
  };
  for (int step = 0; step < 20000; ++step) {
    if (!held.empty() && random() % 2 == 0) {
      std::swap(held[random() % held.size()], held.back());
      pool.Release(held.back());
      mark(held.back(), false);
      held.pop_back();
      continue;
    }
    const u64 units = 1 + random() % 16;
    const bool fits = std::search_n(taken.begin(), taken.end(), units, false) != taken.end();
    const auto range = pool.Reserve(units * kUnit - random() % kUnit);
    ASSERT_EQ(range.has_value(), fits);
    if (range) mark(held.emplace_back(*range), true);
    ASSERT_EQ(pool.used(), kUnit * std::count(taken.begin(), taken.end(), true));
  }
}

}  // namespace
}  // namespace lookback
