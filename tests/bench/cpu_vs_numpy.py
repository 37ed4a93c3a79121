"""Times the CPU back end beside NumPy, on 2^26 rows that are already in its pool.

Start the server with: lookbackd --device cpu --max-message-size 1GiB
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import lookback

ROWS = 1 << 26
RUNS = 5


def compare(
    client: lookback.Client, name: str, ours: Callable[[], Any], peer: Callable[[], Any]
) -> None:
    our_times, peer_times = [], []
    for _ in range(1 + RUNS):
        result = ours()
        assert client.last_stats is not None
        our_times.append(client.last_stats.compute)
        start = time.perf_counter()
        expected = peer()
        peer_times.append(time.perf_counter() - start)
        np.testing.assert_array_equal(result, expected)
    us, them = statistics.median(our_times[1:]), statistics.median(peer_times[1:])
    print(f"| `{name}` | {1e3 * us:.0f} | {1e3 * them:.0f} | {them / us:.1f} |", flush=True)


def reduce_runs(keys: Any, values: Any) -> tuple[Any, Any]:
    heads = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1])
    return keys[heads], np.add.reduceat(values, heads)


def main() -> None:
    random = np.random.default_rng(1)
    # Small whole numbers, so that NumPy's float sums are exact and can be compared.
    i32 = random.integers(-255, 256, ROWS, dtype=np.int32)
    i64, f32 = i32.astype(np.int64), i32.astype(np.float32)
    mask = random.random(ROWS) < 0.5
    keys = np.cumsum(random.random(ROWS) < 1 / 16, dtype=np.int32)
    with lookback.connect(chunk_bytes=1 << 30) as client:
        print(f"{client.info().devices[0].name}; NumPy {np.__version__}\n")
        print("| Case | Lookback, ms | NumPy, ms | Times NumPy |\n|---|--:|--:|--:|")
        compare(client, "scan/sum/i64", lambda: client.scan(i64), lambda: np.cumsum(i64))
        compare(client, "scan/sum/f32", lambda: client.scan(f32), lambda: np.cumsum(f32))
        compare(
            client,
            "compact/mask/i32/keep_50",
            lambda: client.compact(i32, mask=mask),
            lambda: np.compress(mask, i32),
        )
        compare(
            client,
            "reduce_by_key/sum/i32/f32/runs_of_16",
            lambda: client.reduce_by_key(keys, f32),
            lambda: reduce_runs(keys, f32),
        )


if __name__ == "__main__":
    main()
