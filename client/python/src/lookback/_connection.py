"""Calls to one server."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import grpc

from lookback._errors import LookbackError
from lookback.v1 import service_pb2_grpc


@dataclass(frozen=True)
class Stats:
    """What a call cost the server. Times are in seconds."""

    device: str
    rows: int
    queue: float
    upload: float
    compute: float
    download: float


class Connection:
    """Thread-safe."""

    def __init__(self, channel: grpc.Channel, chunk_bytes: int) -> None:
        self.channel = channel
        self.chunk_bytes = chunk_bytes
        self._stub = service_pb2_grpc.LookbackServiceStub(channel)
        self._thread = threading.local()

    @property
    def last_stats(self) -> Stats | None:
        stats = getattr(self._thread, "stats", None)
        if stats is None:
            return None
        stages = (stats.queue, stats.upload, stats.compute, stats.download)
        return Stats(stats.device, stats.rows, *(stage.ToNanoseconds() / 1e9 for stage in stages))

    def ask(self, method: str, request: Any, timeout: float | None = None) -> Any:
        """Calls a method that has one response."""
        try:
            return self._noted(getattr(self._stub, method)(request, timeout=timeout))
        except grpc.RpcError as error:
            raise LookbackError(error.code(), error.details() or "") from None

    def listen(self, method: str, request: Any) -> Iterator[Any]:
        """Calls a method that has a stream of responses."""
        responses = getattr(self._stub, method)(request)
        try:
            yield from map(self._noted, responses)
        except grpc.RpcError as error:
            raise LookbackError(error.code(), error.details() or "") from None
        finally:
            responses.cancel()

    def _noted(self, response: Any) -> Any:
        if hasattr(response, "stats"):
            # A part of a message would keep the whole of it alive.
            self._thread.stats = type(response.stats)()
            self._thread.stats.CopyFrom(response.stats)
        return response
