"""Real lookbackd processes on loopback."""

import os
import re
import subprocess
import time
import urllib.request
from pathlib import Path

import grpc
from prometheus_client.parser import text_string_to_metric_families

from lookback.v1 import service_pb2_grpc

ROOT = Path(__file__).resolve().parents[2]
LOOKBACKD = os.environ.get("LOOKBACKD", str(ROOT / "build/bin/lookbackd"))
LOOPBACK = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]


class Server:
    def __init__(self, *flags, env=None):
        self.process = subprocess.Popen(
            [LOOKBACKD, *LOOPBACK, *flags],
            stderr=subprocess.PIPE,
            text=True,
            env={"LOOKBACK_POOL_SIZE": "256MiB", **os.environ, **(env or {})},
        )
        self.log = ""
        for line in self.process.stderr:
            self.log += line
            if found := re.search(r"serving gRPC on (\S+) and metrics on (\S+)", line):
                self.address, self.http_address = found.groups()
                break
        else:
            raise RuntimeError(f"lookbackd did not start:\n{self.log}")
        self.device = re.search(r"device (\S+) \(", self.log)[1]
        self.channel = grpc.insecure_channel(self.address)  # with gRPC's default limits
        self.stub = service_pb2_grpc.LookbackServiceStub(self.channel)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.channel.close()
        self.process.terminate()
        try:
            _, log = self.process.communicate(timeout=20)
        finally:
            self.process.kill()
        assert self.process.returncode == 0, log

    def get(self, path):
        with urllib.request.urlopen(f"http://{self.http_address}{path}", timeout=10) as response:
            return response.read().decode()

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics"))
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def await_metric(self, value, name, **labels):
        deadline = time.monotonic() + 20
        while (seen := self.metric(name, **labels)) != value:
            assert time.monotonic() < deadline, f"{name} stays at {seen}"
            time.sleep(0.01)
