"""The columns that one server holds for this process."""

import weakref
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import grpc
import numpy as np

from lookback._columns import Array, as_masked, decode, dtype_of, encode, null_rows
from lookback._connection import Connection
from lookback._errors import ResourceExhaustedError, error_for
from lookback._graph import Held, Node, plan
from lookback._leases import Leases
from lookback._region import Region
from lookback.v1 import service_pb2 as service
from lookback.v1.column_pb2 import Column, SharedRows

# A resident column, and the server's description of it.
Kept = tuple[Held, Column]


class Device:
    """Thread-safe."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.leases = Leases(connection)
        self._regions: weakref.WeakSet[Region] = weakref.WeakSet()

    def ask_info(self) -> service.GetServerInfoResponse:
        info: service.GetServerInfoResponse = self._ask(
            "GetServerInfo", service.GetServerInfoRequest()
        )
        return info

    info = cached_property(ask_info)

    def region(self, size: int) -> Region:
        if not self.info.shared_memory_socket:
            message = "the server shares no memory; start it with --shared-memory"
            raise error_for(grpc.StatusCode.UNIMPLEMENTED, message)
        region = Region(self.info.shared_memory_socket, size, self.connection.token)
        self._regions.add(region)
        return region

    def upload(self, arrays: Sequence[Array]) -> list[Kept]:
        """Of equal length."""
        self.leases.release_dropped()
        response = self.connection.ask("Upload", self._upload_requests(arrays))
        return [self._hold(column) for column in response.columns]

    def keep(self, nodes: Sequence[Node]) -> list[Kept]:
        self.leases.release_dropped()
        request = plan(nodes)
        request.keep.SetInParent()
        outputs = self.connection.ask("Run", request).outputs
        kept = {name: self._hold(column) for name, column in outputs.items()}
        return [kept[name] for name in request.outputs]

    def fetch(self, nodes: Sequence[Node]) -> list[Array]:
        """In one round trip, unless the rows turn out too many for one response."""
        request = plan(nodes)
        try:
            outputs = self._ask("Run", request).outputs
        except ResourceExhaustedError as error:
            if not error.message.startswith("the response needs"):
                raise
            return [self.download(held) for held, _ in self.keep(nodes)]
        return [decode([outputs[name]], masked=False) for name in request.outputs]

    def download(self, held: Held, into: Region | None = None) -> Array:
        place = None if into is None else SharedRows(region=into.id)
        request = service.DownloadRequest(handles=[held.handle], into=place)
        responses = self.connection.retrying(
            lambda: list(self.connection.listen("Download", request))
        )
        pieces = [response.chunks[0] for response in responses]
        if into is None:
            return decode(pieces, masked=False)
        rows = into.array(dtype_of(pieces[0]), sum(piece.length for piece in pieces))
        return as_masked(rows, null_rows(pieces))

    def _ask(self, method: str, request: Any) -> Any:
        return self.connection.retrying(lambda: self.connection.ask(method, request))

    def _upload_requests(self, arrays: Sequence[Array]) -> Iterator[service.UploadRequest]:
        rows = len(arrays[0])
        row_bytes = sum(
            array.itemsize if self._place_of(array) is None else np.ma.is_masked(array) / 8
            for array in arrays
        )
        step = max(int(self.connection.chunk_bytes / row_bytes) if row_bytes else rows, 1)
        for start in range(0, max(rows, 1), step):
            pieces = [array[start : start + step] for array in arrays]
            chunks = [encode(piece, self._place_of(piece)) for piece in pieces]
            yield service.UploadRequest(chunks=chunks, total_length=rows)

    def _place_of(self, array: Array) -> SharedRows | None:
        places = (region.place_of(array) for region in list(self._regions))
        return next((place for place in places if place is not None), None)

    def _hold(self, column: Column) -> Kept:
        held = Held(column.handle)
        self.leases.hold(column.handle, self.info.default_lease.ToNanoseconds() / 1e9)
        weakref.finalize(held, self.leases.drop, column.handle)
        return held, column
