// The warp and block scans on their own, with an operator that does not commute.
#include <numeric>
#include <utility>

#include "kernels/device/block_scan.cuh"
#include "tests/gpu/fixture.cuh"

namespace lookback::testing {
namespace {

using CollectiveTest = GpuTest;

constexpr Affine kInitial{3, 5};

struct Forms {
  Affine inclusive, exclusive, inclusive_from_initial, exclusive_from_initial, aggregate;
};

void ExpectForms(const Affine* values, const Forms* forms, int count) {
  const Compose compose;
  std::vector<Affine> running(count);
  std::partial_sum(values, values + count, running.begin(), compose);
  for (int i = 0; i < count; ++i) {
    SCOPED_TRACE(std::to_string(i) + " of " + std::to_string(count));
    EXPECT_EQ(forms[i].inclusive, running[i]);
    EXPECT_TRUE(i == 0 || forms[i].exclusive == running[i - 1]);
    EXPECT_EQ(forms[i].inclusive_from_initial, compose(kInitial, running[i]));
    EXPECT_EQ(forms[i].exclusive_from_initial,
              i == 0 ? kInitial : compose(kInitial, running[i - 1]));
    EXPECT_EQ(forms[i].aggregate, running.back());
  }
}

template <int kSize>
__global__ void ScanWarp(const Affine* values, Affine initial, Forms* forms) {
  using Scan = device::WarpScan<kSize>;
  if (threadIdx.x >= 32 / kSize * kSize) return;
  const Affine value = values[threadIdx.x];
  const Affine inclusive = Scan::Inclusive(value, Compose{});
  forms[threadIdx.x] = {inclusive, Scan::Exclusive(value, Compose{}),
                        Scan::Inclusive(value, initial, Compose{}),
                        Scan::Exclusive(value, initial, Compose{}), Scan::Aggregate(inclusive)};
}

template <int kSize>
void CheckWarp() {
  constexpr int kLanesUsed = 32 / kSize * kSize;
  const std::vector<Affine> values = RandomMaps(kLanesUsed);
  const Buffer<Forms> forms(kLanesUsed);
  ScanWarp<kSize><<<1, 32>>>(Buffer(values).data(), kInitial, forms.data());
  const std::vector<Forms> results = forms.Read();
  for (int first = 0; first < kLanesUsed; first += kSize)
    ExpectForms(&values[first], &results[first], kSize);
}

template <int... kIndex>
void CheckWarps(std::integer_sequence<int, kIndex...>) {
  (CheckWarp<kIndex + 1>(), ...);
}

TEST_F(CollectiveTest, ScansLogicalWarpsOfEverySize) {
  CheckWarps(std::make_integer_sequence<int, 32>());
}

template <int kThreads>
__global__ void ScanBlock(const Affine* values, Affine initial, Forms* forms) {
  __shared__ device::BlockScan<Affine, kThreads> scan;
  const Affine value = values[threadIdx.x];
  Forms mine;
  mine.inclusive = scan.Inclusive(value, Compose{}, mine.aggregate);
  mine.exclusive = scan.Exclusive(value, Compose{}, mine.aggregate);
  mine.inclusive_from_initial = scan.Inclusive(value, initial, Compose{}, mine.aggregate);
  mine.exclusive_from_initial = scan.Exclusive(value, initial, Compose{}, mine.aggregate);
  forms[threadIdx.x] = mine;
}

template <int kThreads>
void CheckBlock() {
  const std::vector<Affine> values = RandomMaps(kThreads);
  const Buffer<Forms> forms(kThreads);
  ScanBlock<kThreads><<<1, kThreads>>>(Buffer(values).data(), kInitial, forms.data());
  ExpectForms(values.data(), forms.Read().data(), kThreads);
}

TEST_F(CollectiveTest, ScansBlocks) {
  CheckBlock<32>();
  CheckBlock<96>();
  CheckBlock<1024>();
}

constexpr int kRunningThreads = 128;

__global__ void ScanInSteps(const Affine* values, int rows, Affine initial, Affine* inclusive,
                            Affine* exclusive) {
  __shared__ device::BlockScan<Affine, kRunningThreads> scan;
  Affine prefixes[] = {initial, initial};
  for (int i = threadIdx.x; i < rows; i += kRunningThreads) {
    inclusive[i] = scan.InclusiveFrom(prefixes[0], values[i], Compose{});
    exclusive[i] = scan.ExclusiveFrom(prefixes[1], values[i], Compose{});
  }
}

TEST_F(CollectiveTest, CarriesARunningPrefixAcrossCalls) {
  constexpr int kRows = 5 * kRunningThreads;
  const std::vector<Affine> values = RandomMaps(kRows);
  const Buffer<Affine> inclusive(kRows), exclusive(kRows);
  ScanInSteps<<<1, kRunningThreads>>>(Buffer(values).data(), kRows, kInitial, inclusive.data(),
                                      exclusive.data());
  std::vector<Affine> running{kInitial};
  for (const Affine& value : values) running.push_back(Compose{}(running.back(), value));
  EXPECT_EQ(inclusive.Read(), std::vector(running.begin() + 1, running.end()));
  EXPECT_EQ(exclusive.Read(), std::vector(running.begin(), running.end() - 1));
}

}  // namespace
}  // namespace lookback::testing
