"""Times resident columns and shared memory at the client, beside CuPy on the same GPU.

It starts a private server, so lookbackd must be on the PATH.
"""

import statistics
import time
from collections.abc import Callable

import cupy
import cupyx
import numpy as np

import lookback

ROWS = 1 << 28


def milliseconds(work: Callable[[], object]) -> float:
    times, results = [], []
    for _ in range(15):
        start = time.perf_counter()
        results.append(work())
        if not isinstance(results[-1], lookback.Column):
            cupy.cuda.runtime.deviceSynchronize()
            results.pop()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def report(name: str, ours: Callable[[], object], peer: str, theirs: Callable[[], object]) -> None:
    ms, peer_ms = milliseconds(ours), milliseconds(theirs)
    print(f"| {name} | {ms:.2f} | {peer} | {peer_ms:.2f} | {peer_ms / ms:.2f} |")


def main() -> None:
    print("| Case | ms | Peer | ms | Peer over ours |\n|---|--:|---|--:|--:|")
    with lookback.local("--device=cuda", "--pool-size=48GiB", "--host-memory=5GiB") as client:
        region = client.region(8 * ROWS)
        rows = region.array(np.int64, ROWS)
        rows[:] = np.random.default_rng(0).integers(0, 1 << 20, ROWS)
        pinned = cupyx.empty_pinned(ROWS, np.int64)
        pinned[:] = rows
        theirs, copy = cupy.asarray(pinned), cupy.empty(ROWS, np.int64)
        x = client.upload(rows)

        report("upload", lambda: client.upload(rows), "pinned copy", lambda: theirs.set(pinned))
        report("download", lambda: x.fetch(region), "pinned copy", lambda: theirs.get(out=pinned))
        for name, column, peer, work in (
            ("scan", x.cumsum(), "device copy", lambda: copy.data.copy_from(theirs.data, 8 * ROWS)),
            ("`(x * 3 + 1) * x`", (x * 3 + 1) * x, "CuPy", lambda: (theirs * 3 + 1) * theirs),
            ("sort, 20-bit keys", client.sort(x), "CuPy", lambda: cupy.sort(theirs)),
            ("`x[x]`", x[x], "CuPy", lambda: theirs[theirs]),
        ):
            expected = theirs.cumsum() if name == "scan" else work()
            assert (cupy.asarray(column.fetch(region)) == expected).all(), name
            report(name, column.keep, peer, work)


if __name__ == "__main__":
    main()
