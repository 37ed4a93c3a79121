#include <thrust/device_vector.h>
#include <cstdio>
#include <cuda/std/numeric>
#include <lookback/kernels/custom.cuh>

struct Gcd {
  __device__ int operator()(int a, int b) const { return cuda::std::gcd(a, b); }
};
struct SameDecade {
  __device__ bool operator()(int a, int b) const { return a / 10 == b / 10; }
};

int main() {
  namespace gpu = lookback::gpu;
  thrust::device_vector<int> years{1991, 1995, 1999, 2003, 2008}, values{12, 18, 30, 14, 35};
  thrust::device_vector<int> firsts(5), divisors(5);
  thrust::device_vector<lookback::u64> runs(1);
  thrust::device_vector<char> memory(gpu::Workspace::kDefaultBytes);
  gpu::Workspace workspace;
  if (workspace.Init(memory.data().get(), memory.size(), cudaStreamLegacy)) return 1;

  using Op = gpu::Monoid<int, Gcd>;
  const lookback::FoldArgs<Op> args{Op(0, {}), values.data().get(), 5, divisors.data().get()};
  if (gpu::ReduceByKey(args, years.data().get(), firsts.data().get(), runs.data().get(), workspace,
                       cudaStreamLegacy, SameDecade{})) {
    return 1;
  }
  // Prints "1991: 6" and "2003: 7".
  for (size_t i = 0; i < runs[0]; ++i) std::printf("%d: %d\n", int(firsts[i]), int(divisors[i]));
}
