"""Times an Arrow Flight exchange that echoes 1 MiB batches, as a peer for StreamScan."""

import multiprocessing
import threading
import time

import numpy as np
import pyarrow as pa
from pyarrow import flight

SECONDS = 5


class Echo(flight.FlightServerBase):
    def do_exchange(self, context, descriptor, reader, writer):
        writer.begin(reader.schema)
        for chunk in reader:
            writer.write_batch(chunk.data)


def serve(ports):
    server = Echo("grpc://127.0.0.1:0")
    ports.put(server.port)
    server.serve()


def main():
    processes = multiprocessing.get_context("spawn")
    ports = processes.Queue()
    processes.Process(target=serve, args=(ports,), daemon=True).start()
    client = flight.connect(f"grpc://127.0.0.1:{ports.get()}")
    batch = pa.record_batch({"x": np.arange(1 << 17)})
    writer, reader = client.do_exchange(flight.FlightDescriptor.for_command(b"echo"))
    writer.begin(batch.schema)
    start = time.perf_counter()

    def write():
        while time.perf_counter() < start + SECONDS:
            writer.write_batch(batch)
        writer.done_writing()

    threading.Thread(target=write).start()
    echoed = sum(chunk.data.nbytes for chunk in reader)
    print(f"{echoed / (time.perf_counter() - start) / 1e9:.3f} GB/s each way")


if __name__ == "__main__":
    main()
