"""The operations, on arrays of any size."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import grpc
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from lookback._columns import Array, Number, as_array, data_type, decode, encode, encode_scalar
from lookback.v1 import operations_pb2 as ops
from lookback.v1 import service_pb2, service_pb2_grpc
from lookback.v1.column_pb2 import Column

# One column, or a tuple of several.
Columns = ArrayLike | tuple[ArrayLike, ...]
# A column's position, a comparison, and its operand if it takes one.
Predicate = tuple[int, str] | tuple[int, str, Number]

_OPERATORS = {
    name.removeprefix("OPERATOR_").lower(): getattr(ops, name)
    for name, number in ops.Operator.items()
    if number
}
_COMPARISONS = {
    "==": ops.COMPARISON_EQUAL,
    "!=": ops.COMPARISON_NOT_EQUAL,
    "<": ops.COMPARISON_LESS,
    "<=": ops.COMPARISON_LESS_EQUAL,
    ">": ops.COMPARISON_GREATER,
    ">=": ops.COMPARISON_GREATER_EQUAL,
    "not null": ops.COMPARISON_NOT_NULL,
    "not nan": ops.COMPARISON_NOT_NAN,
}


class LookbackError(Exception):
    """A call failed. `code` is its gRPC status."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


@dataclass(frozen=True)
class Stats:
    """What a call cost the server. Times are in seconds."""

    device: str
    rows: int
    queue: float
    upload: float
    compute: float
    download: float


def _choose(choices: Mapping[str, Any], name: str, what: str) -> Any:
    if name not in choices:
        raise ValueError(f"{what} is {name!r} but must be one of: {', '.join(choices)}")
    return choices[name]


def _named(columns: Columns | None, name: str) -> dict[str, Array]:
    if isinstance(columns, tuple):
        return {f"{name}[{i}]": as_array(rows, f"{name}[{i}]") for i, rows in enumerate(columns)}
    return {} if columns is None else {name: as_array(columns, name)}


def _shaped_like(given: object, results: Sequence[Array]) -> Any:
    return tuple(results) if isinstance(given, tuple) else results[0]


class Client:
    """A connection to one server. Thread-safe.

    Input larger than `chunk_bytes` is streamed, which changes no bit of the result.
    """

    def __init__(self, channel: grpc.Channel, *, chunk_bytes: int = 1 << 20) -> None:
        self._channel = channel
        self._stub = service_pb2_grpc.LookbackServiceStub(channel)
        self._chunk_bytes = chunk_bytes
        self._thread = threading.local()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    @property
    def last_stats(self) -> Stats | None:
        """Of this thread's last operation."""
        return getattr(self._thread, "stats", None)

    def info(self) -> service_pb2.GetServerInfoResponse:
        answers: list[service_pb2.GetServerInfoResponse]
        answers = self._invoke("GetServerInfo", service_pb2.GetServerInfoRequest())
        return answers[0]

    def scan(
        self,
        x: ArrayLike,
        op: str = "sum",
        *,
        by: Columns | None = None,
        exclusive: bool = False,
        initial: Number | None = None,
        dtype: DTypeLike | None = None,
    ) -> Array:
        """The running `op` of `x`, which starts again wherever a key in `by` changes."""
        columns = {"x": as_array(x, "x"), **_named(by, "by")}
        options = {
            "op": _choose(_OPERATORS, op, "op"),
            "exclusive": exclusive,
            "initial": encode_scalar(initial),
            "output_type": None if dtype is None else data_type(dtype, "dtype"),
        }

        def request(rows: list[Column]) -> ops.ScanRequest:
            segments = ops.Segments(keys=rows[1:]) if rows[1:] else None
            return ops.ScanRequest(input=rows[0], segments=segments, **options)

        return self._run("Scan", columns, request, lambda r: [r.output], [x])[0]

    def reduce_by_key(
        self, keys: Columns, values: Columns, op: str | tuple[str, ...] = "sum"
    ) -> tuple[Any, Any]:
        """Each run of adjacent equal keys as one row: its keys, and `op` of its values.

        A tuple of operators pairs with a tuple of values, or all apply to one column. The results
        are a tuple if either is.
        """
        key_columns, value_columns = _named(keys, "keys"), _named(values, "values")
        names = op if isinstance(op, tuple) else (op,) * len(value_columns)
        positions = range(len(value_columns)) if isinstance(values, tuple) else [0] * len(names)
        if len(names) != len(positions):
            raise ValueError(f"op has {len(names)} entries but values has {len(positions)}")
        aggregates = [
            ops.Aggregate(column=position, op=_choose(_OPERATORS, name, "op"))
            for position, name in zip(positions, names, strict=True)
        ]
        count = len(key_columns)
        value_arrays = list(value_columns.values())
        results = self._run(
            "ReduceByKey",
            {**key_columns, **value_columns},
            lambda rows: ops.ReduceByKeyRequest(
                keys=rows[:count], values=rows[count:], aggregates=aggregates
            ),
            lambda response: [*response.keys, *response.results],
            [*key_columns.values(), *(value_arrays[position] for position in positions)],
        )
        several = op if isinstance(op, tuple) else values
        return _shaped_like(keys, results[:count]), _shaped_like(several, results[count:])

    def compact(
        self, x: Columns, *, mask: ArrayLike | None = None, where: Sequence[Predicate] = ()
    ) -> Any:
        """The rows of `x` where `mask` is true and each predicate, such as (0, ">", 60), holds."""
        columns = _named(x, "x")
        masks = {} if mask is None else {"mask": as_array(mask, "mask")}
        predicates = [
            ops.Predicate(
                column=predicate[0],
                comparison=_choose(_COMPARISONS, predicate[1], "a comparison"),
                operand=encode_scalar(predicate[2]) if len(predicate) > 2 else None,
            )
            for predicate in where
        ]
        results = self._run(
            "Compact",
            {**columns, **masks},
            lambda rows: ops.CompactRequest(
                columns=rows[: len(columns)],
                mask=rows[-1] if masks else None,
                predicates=predicates,
            ),
            lambda response: response.columns,
            list(columns.values()),
        )
        return _shaped_like(x, results)

    def _run(
        self,
        method: str,
        columns: Mapping[str, Array],
        make_request: Callable[[list[Column]], Any],
        outputs_of: Callable[[Any], Sequence[Column]],
        sources: Sequence[object],
    ) -> list[Array]:
        """Each output is masked if the array at its position in `sources` is."""
        if not columns:
            raise ValueError("there are no columns")
        first_name, first = next(iter(columns.items()))
        for name, array in columns.items():
            if len(array) != len(first):
                raise ValueError(f"{name} has {len(array)} rows but {first_name} has {len(first)}")
        step = max(self._chunk_bytes // sum(array.itemsize for array in columns.values()), 1)

        def chunk(start: int) -> Any:
            return make_request([encode(array[start : start + step]) for array in columns.values()])

        if len(first) <= step:
            responses = self._invoke(method, chunk(0))
        else:
            responses = self._invoke(f"Stream{method}", map(chunk, range(0, len(first), step)))
        stats = responses[-1].stats
        stages = (stats.queue, stats.upload, stats.compute, stats.download)
        seconds = (stage.ToNanoseconds() / 1e9 for stage in stages)
        self._thread.stats = Stats(stats.device, stats.rows, *seconds)
        return [
            decode(pieces, masked=isinstance(source, np.ma.MaskedArray))
            for source, *pieces in zip(sources, *map(outputs_of, responses), strict=True)
        ]

    def _invoke(self, method: str, request: Any) -> list[Any]:
        try:
            answer = getattr(self._stub, method)(request)
            return list(answer) if method.startswith("Stream") else [answer]
        except grpc.RpcError as error:
            raise LookbackError(error.code(), error.details() or "") from None


def connect(address: str | None = None, *, chunk_bytes: int = 1 << 20) -> Client:
    """A client of the server at `address`: by default $LOOKBACK_ADDRESS, or 127.0.0.1:50051."""
    target = address or os.environ.get("LOOKBACK_ADDRESS") or "127.0.0.1:50051"
    channel = grpc.insecure_channel(target, options=[("grpc.max_receive_message_length", -1)])
    return Client(channel, chunk_bytes=chunk_bytes)
