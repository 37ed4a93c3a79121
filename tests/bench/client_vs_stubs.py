"""Times a scan of INT64 through the Python client, beside bare generated stubs."""

import argparse
import os
import statistics
import time

import grpc
import numpy as np

import lookback
from lookback.v1 import column_pb2, operations_pb2, service_pb2_grpc

CHUNK_ROWS = 1 << 17


def with_stubs(stub, x):
    """The least that gives an array: one copy into each message, and one out."""

    def requests():
        for start in range(0, len(x), CHUNK_ROWS):
            request = operations_pb2.ScanRequest(op=operations_pb2.OPERATOR_SUM)
            request.input.type = column_pb2.DATA_TYPE_INT64
            request.input.data = x[start : start + CHUNK_ROWS].tobytes()
            yield request

    result, done = np.empty_like(x), 0
    for response in stub.StreamScan(requests()):
        rows = np.frombuffer(response.output.data, np.int64)
        result[done : done + len(rows)] = rows
        done += len(rows)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=1024)
    x = np.arange(parser.parse_args().mebibytes << 17)
    expected = x.cumsum()
    address = os.environ.get("LOOKBACK_ADDRESS", "127.0.0.1:50051")
    stub = service_pb2_grpc.LookbackServiceStub(grpc.insecure_channel(address))
    streaming = lookback.connect(address, shared_memory=False)
    cases = {"bare stubs": lambda x: with_stubs(stub, x), "client, streaming": streaming.scan}
    if streaming.info().shared_memory_socket:
        cases["client, shared memory"] = lookback.connect(address).scan
    seconds = {name: [] for name in cases}
    for _ in range(5):
        for name, scan in cases.items():
            start = time.perf_counter()
            result = scan(x)
            seconds[name].append(time.perf_counter() - start)
            assert np.array_equal(result, expected), name
            del result
    speeds = {name: x.nbytes / statistics.median(times) / 1e9 for name, times in seconds.items()}
    for name, speed in speeds.items():
        print(f"{name:22} {speed:.2f} GB/s, {speed / speeds['bare stubs']:.2f} of bare stubs")


if __name__ == "__main__":
    main()
