"""Times a server beside NumPy on 2^26 resident rows, at the client.

Start the server with: lookbackd --device cpu
"""

import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import grpc
import numpy as np

from lookback.v1 import operations_pb2 as ops
from lookback.v1 import service_pb2 as service
from lookback.v1 import service_pb2_grpc

ROWS = 1 << 26
RUNS = 7

channel = grpc.insecure_channel(os.environ.get("LOOKBACK_ADDRESS", "127.0.0.1:50051"))
stub = service_pb2_grpc.LookbackServiceStub(channel)


def upload(array: Any) -> dict[str, str]:
    kind = f"DATA_TYPE_{array.dtype.name.upper()}"
    requests = (
        service.UploadRequest(chunks=[{"type": kind, "data": piece.tobytes()}], total_length=ROWS)
        for piece in np.split(array, 512)
    )
    return {"handle": stub.Upload(requests).columns[0].handle}


def download(handle: str) -> bytes:
    responses = stub.Download(service.DownloadRequest(handles=[handle]))
    return b"".join(response.chunks[0].data for response in responses)


def compare(name: str, ours: Callable[[], list[Any]], peer: Callable[[], list[Any]]) -> None:
    our_times, peer_times = [], []
    for run in range(1 + RUNS):
        start = time.perf_counter()
        handles = [column.handle for column in ours()]
        middle = time.perf_counter()
        expected = peer()
        our_times.append(middle - start)
        peer_times.append(time.perf_counter() - middle)
        if run == 0:
            assert [download(handle) for handle in handles] == [a.tobytes() for a in expected]
        stub.Release(service.ReleaseRequest(handles=handles))
    us, them = statistics.median(our_times[1:]), statistics.median(peer_times[1:])
    print(f"| `{name}` | {1e3 * us:.0f} | {1e3 * them:.0f} | {them / us:.1f} |", flush=True)


def compare_scan(name: str, x: Any) -> None:
    request = ops.ScanRequest(input=upload(x), op="OPERATOR_SUM", keep={})
    compare(name, lambda: [stub.Scan(request).output], lambda: [np.cumsum(x)])


def compare_compact(name: str, x: Any, mask: Any) -> None:
    request = ops.CompactRequest(columns=[upload(x)], mask=upload(mask), keep={})
    compare(name, lambda: list(stub.Compact(request).columns), lambda: [np.compress(mask, x)])


def compare_reduce(name: str, keys: Any, values: Any) -> None:
    request = ops.ReduceByKeyRequest(
        keys=[upload(keys)], values=[upload(values)], aggregates=[{"op": "OPERATOR_SUM"}], keep={}
    )

    def ours() -> list[Any]:
        response = stub.ReduceByKey(request)
        return [*response.keys, *response.results]

    def peer() -> list[Any]:
        heads = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1])
        return [keys[heads], np.add.reduceat(values, heads)]

    compare(name, ours, peer)


def main() -> None:
    random = np.random.default_rng(1)
    # Small whole numbers, so that NumPy's float sums are exact and can be compared.
    x = random.integers(-255, 256, ROWS, dtype=np.int32)
    device = stub.GetServerInfo(service.GetServerInfoRequest()).devices[0]
    print(f"{device.name}; NumPy {np.__version__}\n")
    print("| Case | Lookback, ms | NumPy, ms | Times NumPy |\n|---|--:|--:|--:|")
    compare_scan("scan/sum/i64", x.astype(np.int64))
    compare_scan("scan/sum/f32", x.astype(np.float32))
    compare_compact("compact/mask/i32/keep_50", x, random.integers(2, size=ROWS, dtype=bool))
    keys = np.cumsum(random.integers(16, size=ROWS, dtype=np.uint8) == 0, dtype=np.int32)
    compare_reduce("reduce_by_key/sum/i32/f32/runs_of_16", keys, x.astype(np.float32))


if __name__ == "__main__":
    main()
