"""The operations, on arrays of any size and on columns that stay on the server."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from numpy.typing import DTypeLike

from lookback import _lazy, _streaming
from lookback import _operations as operations
from lookback._columns import Number, as_array, common_length
from lookback._connection import Connection, Stats
from lookback._device import Device
from lookback._lazy import Column
from lookback._local import LocalServer
from lookback._operations import Columns, Operation, Predicate, named
from lookback._region import Region
from lookback.v1 import service_pb2


def _shaped_like(given: object, results: Sequence[Any]) -> Any:
    return tuple(results) if isinstance(given, tuple) else results[0]


class Client:
    """A connection to one server. Thread-safe.

    An operation on arrays gives arrays. If any of its columns is a `Column`, it gives lazy columns.
    Input larger than `chunk_bytes` is streamed, which changes no bit of the result.
    """

    def __init__(self, connection: Connection) -> None:
        self.address = connection.address
        self._connection = connection
        self._device = Device(self._connection)
        self._server: LocalServer | None = None

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Releases the client's resident columns."""
        self._device.leases.close()
        self._connection.channel.close()
        if self._server is not None:
            self._server.stop()

    @property
    def last_stats(self) -> Stats | None:
        """Of this thread's last operation."""
        return self._connection.last_stats

    def info(self) -> service_pb2.GetServerInfoResponse:
        return self._device.ask_info()

    def scan(
        self,
        x: Any,
        op: str = "sum",
        *,
        by: Columns = None,
        offsets: Any = None,
        exclusive: bool = False,
        reverse: bool = False,
        initial: Number | None = None,
        coefficient: Any = None,
        dtype: DTypeLike | None = None,
    ) -> Any:
        """The running `op` of `x`, which starts again wherever a key in `by` changes, or at each
        of `offsets`. For "linear", `coefficient` is a number or a column."""
        operation = operations.scan(
            x,
            op,
            by=by,
            offsets=offsets,
            exclusive=exclusive,
            reverse=reverse,
            initial=initial,
            coefficient=coefficient,
            dtype=dtype,
        )
        return self._do(operation)[0]

    def reduce_by_key(
        self, keys: Columns, values: Columns, op: str | tuple[str, ...] = "sum"
    ) -> tuple[Any, Any]:
        """Each run of adjacent equal keys as one row: its keys, and `op` of its values.

        A tuple of operators pairs with a tuple of values, or all apply to one column. The results
        are a tuple if either is.
        """
        results = self._do(operations.reduce_by_key(keys, values, op))
        count = len(named(keys, "keys"))
        several = op if isinstance(op, tuple) else values
        return _shaped_like(keys, results[:count]), _shaped_like(several, results[count:])

    def reduce(
        self, values: Columns, op: str | tuple[str, ...] = "sum", *, offsets: Any = None
    ) -> Any:
        """Like reduce_by_key, but one row in all, or one between each two of `offsets`."""
        results = self._do(operations.reduce_by_key(None, values, op, offsets))
        return _shaped_like(op if isinstance(op, tuple) else values, results)

    def compact(self, x: Columns, *, mask: Any = None, where: Sequence[Predicate] = ()) -> Any:
        """The rows of `x` where `mask` is true and each predicate, such as (0, ">", 60), holds."""
        return _shaped_like(x, self._do(operations.compact(x, mask, where)))

    def partition(self, x: Columns, buckets: Any, count: int) -> tuple[Any, Any]:
        """The rows of `x` grouped by bucket, in their order, and the `count + 1` offsets."""
        *moved, offsets = self._do(operations.partition(x, buckets, count))
        return _shaped_like(x, moved), offsets

    def compact_pool(self, pool: Any, starts: Any, live: Any) -> tuple[Any, Any]:
        """The pool without its dead allocations, and where each now starts."""
        packed, new_starts = self._do(operations.compact_pool(pool, starts, live))
        return packed, new_starts

    def sort(
        self,
        x: Columns,
        *,
        by: Columns = None,
        descending: bool | tuple[bool, ...] = False,
        nulls_first: bool = False,
    ) -> Any:
        """The rows of `x` in the stable order of `by`, or of `x` itself."""
        return _shaped_like(x, self._do(operations.sort(x, by, descending, nulls_first)))

    def gather(self, x: Columns, indices: Any) -> Any:
        """Row i is row indices[i] of `x`."""
        return _shaped_like(x, self._do(operations.gather(x, indices)))

    def scatter(self, x: Columns, indices: Any, into: Columns | int) -> Any:
        """A copy of `into`, or so many nulls, with row i of `x` put at indices[i]."""
        return _shaped_like(x, self._do(operations.scatter(x, indices, into)))

    def concatenate(self, pieces: Sequence[Any]) -> Any:
        return self._do(operations.concatenate(pieces))[0]

    def sequence(
        self, rows: Any, start: Number = 0, step: Number = 1, dtype: DTypeLike | None = None
    ) -> Column:
        """A lazy column of so many rows, or of as many as the column `rows` has."""
        operation = operations.generate("sequence", rows, dtype, start=start, step=step)
        return _lazy.defer(self._device, operation)[0]

    def constant(self, rows: Any, value: Number | None, dtype: DTypeLike | None = None) -> Column:
        """Like sequence, with one value in every row."""
        operation = operations.generate("constant", rows, dtype, value=value)
        column = _lazy.defer(self._device, operation)[0]
        column._is_bool = np.result_type(type(value) if dtype is None else dtype) == np.bool_
        return column

    def upload(self, x: Columns) -> Any:
        """Puts arrays of equal length on the server. Those in a region go straight there."""
        arrays = {name: as_array(rows, name) for name, rows in named(x, "x").items()}
        common_length(arrays)
        kept = self._device.upload(list(arrays.values()))
        return _shaped_like(x, [_lazy.resident(self._device, one) for one in kept])

    def keep(self, x: Columns) -> Any:
        """Computes lazy columns in one Run, and leaves them on the server."""
        return _shaped_like(x, _lazy.keep(list(named(x, "x").values())))

    def fetch(self, x: Columns) -> Any:
        """Computes lazy columns in one Run, and brings their rows here."""
        return _shaped_like(x, _lazy.fetch(list(named(x, "x").values())))

    def region(self, size: int) -> Region:
        """So many bytes of shared memory, from a server on this host that has --shared-memory."""
        return self._device.region(size)

    def _do(self, operation: Operation) -> list[Any]:
        if any(isinstance(rows, Column) for rows in operation.inputs.values()):
            return _lazy.defer(self._device, operation)
        if operation.method is not None:
            return _streaming.run(self._connection, operation)
        return _lazy.fetch(_lazy.defer(self._device, operation))


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    tls: bool = False,
    tls_ca: str | Path | None = None,
    tls_cert: str | Path | None = None,
    tls_key: str | Path | None = None,
    retries: int = 5,
    chunk_bytes: int = 1 << 20,
) -> Client:
    """A client of the server at `address`: by default $LOOKBACK_ADDRESS, or 127.0.0.1:50051.

    `token` is by default $LOOKBACK_TOKEN. The three paths are PEM files, and any of them turns
    `tls` on. A call that leaves nothing on the server is tried `retries` more times, with backoff,
    while the server is unavailable.
    """
    if (tls_cert is None) != (tls_key is None):
        raise ValueError("give tls_cert and tls_key together")
    pems = [Path(path).read_bytes() if path else None for path in (tls_ca, tls_key, tls_cert)]
    secure = tls or any(pem is not None for pem in pems)
    return Client(
        Connection(
            address or os.environ.get("LOOKBACK_ADDRESS") or "127.0.0.1:50051",
            grpc.ssl_channel_credentials(*pems) if secure else None,
            token or os.environ.get("LOOKBACK_TOKEN"),
            retries,
            chunk_bytes,
        )
    )


def local(*flags: str) -> Client:
    """Starts a private lookbackd with these flags, which stops when the client is closed."""
    server = LocalServer(flags)
    client = connect(server.address)
    client._server = server
    return client
