#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdio>
#include <vector>

#include "tests/bench/harness.h"
#include "tests/support/device.cuh"

namespace lookback::bench {
namespace {

using testing::ForEach;
using testing::Must;

// One block for all cases, because timings taken just after a large cudaFree come out slow.
struct {
  u8* memory = nullptr;
  u64 size = 0;
  u64 used = 0;
} arena;

double MedianSeconds(u64 rows, const std::function<cudaError_t()>& run,
                     const std::function<void()>& reset = {}) {
  constexpr int kWarmUps = 3;
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  Must(cudaEventCreate(&start));
  Must(cudaEventCreate(&stop));
  std::vector<float> milliseconds(kWarmUps + (rows > 1 << 24 ? 15 : 101));
  for (float& time : milliseconds) {
    if (reset) reset();
    Must(cudaDeviceSynchronize());
    Must(cudaEventRecord(start));
    Must(run());
    Must(cudaEventRecord(stop));
    Must(cudaEventSynchronize(stop));
    Must(cudaEventElapsedTime(&time, start, stop));
  }
  Must(cudaEventDestroy(start));
  Must(cudaEventDestroy(stop));
  std::sort(milliseconds.begin() + kWarmUps, milliseconds.end());
  return 1e-3 * milliseconds[(kWarmUps + milliseconds.size()) / 2];
}

// A copy that reads and writes `bytes` in all.
double CopySeconds(u64 rows, u64 bytes) {
  const u64 words = CeilDiv(bytes, 2 * sizeof(u64));
  u64* const from = Allocate<u64>(words);
  u64* const to = Allocate<u64>(words);
  ForEach(words, [=] __device__(u64 i) { from[i] = testing::Noise(i, 0); });
  return MedianSeconds(rows, [=] {
    return cudaMemcpyAsync(to, from, words * sizeof(u64), cudaMemcpyDeviceToDevice);
  });
}

std::function<cudaError_t()> WithScratch(const Peer& peer) {
  size_t bytes = 0;
  Must(peer(nullptr, bytes));
  return [peer, bytes, scratch = Allocate(bytes)]() mutable { return peer(scratch, bytes); };
}

void Measure(benchmark::State& state, const Contest& contest, u64 rows) {
  if (contest.reset) contest.reset();
  Must(contest.ours());
  const u64 bytes = contest.check();
  double ours = 0;
  for (auto _ : state)
    state.SetIterationTime(ours = MedianSeconds(rows, contest.ours, contest.reset));
  state.counters["of_copy"] = CopySeconds(rows, bytes) / ours;
  state.SetBytesProcessed(static_cast<i64>(bytes));
  if (contest.peer)
    state.counters["vs_cub"] = MedianSeconds(rows, WithScratch(contest.peer)) / ours;
}

bool failed = false;

void Start() {
  size_t total = 0;
  Must(cudaMemGetInfo(&arena.size, &total));
  arena.size = std::min<u64>(arena.size / 10 * 9, u64{32} << 30);
  Must(cudaMalloc(&arena.memory, arena.size));
  void* memory = nullptr;
  Must(cudaMalloc(&memory, gpu::Workspace::kDefaultBytes));
  Must(Workspace().Init(memory, gpu::Workspace::kDefaultBytes, nullptr));
  cudaDeviceProp properties{};
  Must(cudaGetDeviceProperties(&properties, 0));
  benchmark::AddCustomContext("gpu", properties.name);
}

}  // namespace

void* Allocate(u64 bytes) {
  const u64 offset = arena.used;
  arena.used += RoundUp(bytes + 1, 512);
  Require(arena.used <= arena.size, "the case does not fit this GPU's memory");
  Must(cudaMemset(arena.memory + offset, 0xcd, bytes));
  return arena.memory + offset;
}

gpu::Workspace& Workspace() {
  static gpu::Workspace workspace;
  return workspace;
}

void RunOnce(const Peer& peer) { Must(WithScratch(peer)()); }

void Require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

bool Register(const std::string& name, const std::function<Contest(u64 rows)>& make) {
  for (const int log_rows : {12, 16, 20, 24, 28}) {
    const u64 rows = u64{1} << log_rows;
    const auto run = [=](benchmark::State& state) {
      arena.used = 0;
      try {
        Measure(state, make(rows), rows);
      } catch (const std::runtime_error& error) {
        failed = true;
        state.SkipWithError(error.what());
      }
    };
    benchmark::RegisterBenchmark((name + "/" + std::to_string(rows)).c_str(), run)
        ->UseManualTime()
        ->Iterations(1)
        ->Unit(benchmark::kMicrosecond);
  }
  return true;
}

}  // namespace lookback::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  const bool plain = argc == 2 && std::string(argv[1]) == "--plain";
  if (!plain && benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  try {
    lookback::bench::Start();
  } catch (const std::runtime_error& error) {
    std::fprintf(stderr, "lookback-kernel-bench needs a GPU: %s\n", error.what());
    return 1;
  }
  lookback::bench::Workspace().force_plain = plain;
  benchmark::RunSpecifiedBenchmarks();
  return lookback::bench::failed ? 1 : 0;
}
