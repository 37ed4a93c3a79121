"""Calls to one server."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import grpc

from lookback._errors import UnavailableError, error_for
from lookback.v1 import service_pb2_grpc

T = TypeVar("T")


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

    def __init__(
        self,
        address: str,
        credentials: grpc.ChannelCredentials | None,
        token: str | None,
        retries: int,
        chunk_bytes: int,
    ) -> None:
        if token is not None and not (token.isascii() and token.isprintable()):
            raise ValueError("the token has a line break or a character outside ASCII")
        options = [
            ("grpc.max_receive_message_length", -1),
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 1000),
        ]
        self.channel = (
            grpc.insecure_channel(address, options)
            if credentials is None
            else grpc.secure_channel(address, credentials, options)
        )
        self.address = address
        self.token = token
        self.chunk_bytes = chunk_bytes
        self._retries = retries
        self._metadata = [("authorization", f"Bearer {token}")] if token else []
        self._stub = service_pb2_grpc.LookbackServiceStub(self.channel)
        self._thread = threading.local()

    @property
    def last_stats(self) -> Stats | None:
        stats = getattr(self._thread, "stats", None)
        if stats is None:
            return None
        stages = (stats.queue, stats.upload, stats.compute, stats.download)
        return Stats(stats.device, stats.rows, *(stage.ToNanoseconds() / 1e9 for stage in stages))

    def retrying(self, calls: Callable[[], T]) -> T:
        """For calls that leave nothing on the server, and so are safe to repeat."""
        for attempt in range(self._retries):
            try:
                return calls()
            except UnavailableError:
                time.sleep(min(0.1 * 2**attempt, 5) * random.uniform(0.8, 1.2))
        return calls()

    def ask(self, method: str, request: Any, timeout: float | None = None) -> Any:
        """Calls a method that has one response."""
        try:
            return self._noted(
                getattr(self._stub, method)(request, timeout=timeout, metadata=self._metadata)
            )
        except grpc.RpcError as error:
            raise error_for(error.code(), error.details()) from None

    def listen(self, method: str, request: Any) -> Iterator[Any]:
        """Calls a method that has a stream of responses."""
        responses = getattr(self._stub, method)(request, metadata=self._metadata)
        try:
            yield from map(self._noted, responses)
        except grpc.RpcError as error:
            raise error_for(error.code(), error.details()) from None
        finally:
            responses.cancel()

    def _noted(self, response: Any) -> Any:
        if hasattr(response, "stats"):
            # A part of a message would keep the whole of it alive.
            self._thread.stats = type(response.stats)()
            self._thread.stats.CopyFrom(response.stats)
        return response
