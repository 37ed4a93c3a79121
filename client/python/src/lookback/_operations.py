"""Each operation's request and results, whether its columns are here or on the server."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import DTypeLike

from lookback._columns import Number, data_type, encode_scalar
from lookback.v1 import operations_pb2 as ops
from lookback.v1 import steps_pb2 as steps
from lookback.v1.column_pb2 import Column

# One column, or a tuple of several. A column is an array, or a lookback.Column.
Columns = Any
# A column's position, a comparison, and its operand if it takes one.
Predicate = tuple[int, str] | tuple[int, str, Number]

_OPERATORS = {
    name.removeprefix("OPERATOR_").lower(): getattr(ops, name)
    for name, number in ops.Operator.items()
    if number
}
_KEEP_TYPE = {"min", "max", "first", "last", "and", "or", "xor"}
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


@dataclass(frozen=True)
class Result:
    name: str  # as a variable of its step, such as "columns.0"
    source: str | None = None  # the input that it comes from
    same_type: bool = False
    same_rows: bool = False  # row for row


@dataclass(frozen=True)
class Operation:
    kind: str  # a field of the contract's Step
    inputs: Mapping[str, Any]  # by the caller's name for each
    request: Callable[[list[Column]], Any]  # takes the inputs, in their order
    results: Sequence[Result]
    method: str | None = None  # the RPC, if it has one and it can be streamed


def named(columns: Columns, name: str) -> dict[str, Any]:
    if isinstance(columns, tuple):
        return {f"{name}[{i}]": rows for i, rows in enumerate(columns)}
    return {} if columns is None else {name: columns}


def _choose(choices: Mapping[str, Any], name: str, what: str) -> Any:
    if name not in choices:
        raise ValueError(f"{what} is {name!r} but must be one of: {', '.join(choices)}")
    return choices[name]


def _moved(columns: Mapping[str, Any], field: str = "columns") -> list[Result]:
    return [Result(f"{field}.{i}", name, same_type=True) for i, name in enumerate(columns)]


def scan(
    x: Any,
    op: str,
    *,
    by: Columns = None,
    offsets: Any = None,
    exclusive: bool = False,
    reverse: bool = False,
    initial: Number | None = None,
    coefficient: Any = None,
    dtype: DTypeLike | None = None,
) -> Operation:
    if by is not None and offsets is not None:
        raise ValueError("give by or offsets, not both")
    is_number = coefficient is None or isinstance(coefficient, Number)
    weights = {} if is_number else {"coefficient": coefficient}
    options = ops.ScanRequest(
        op=_choose(_OPERATORS, op, "op"),
        exclusive=exclusive,
        reverse=reverse,
        initial=encode_scalar(initial),
        coefficient=encode_scalar(coefficient) if is_number else None,
        output_type=None if dtype is None else data_type(dtype, "dtype"),
    )

    def request(columns: list[Column]) -> ops.ScanRequest:
        cuts = columns[1 + len(weights) :]
        segments = ops.Segments(keys=cuts) if offsets is None else ops.Segments(offsets=cuts[0])
        message = ops.ScanRequest(
            input=columns[0],
            coefficients=columns[1] if weights else None,
            segments=segments if cuts else None,
        )
        message.MergeFrom(options)
        return message

    return Operation(
        "scan",
        {"x": x, **weights, **named(by, "by"), **named(offsets, "offsets")},
        request,
        [Result("output", "x", op in _KEEP_TYPE, same_rows=True)],
        "Scan" if offsets is None and not reverse else None,
    )


def reduce_by_key(
    keys: Columns, values: Columns, op: str | tuple[str, ...], offsets: Any = None
) -> Operation:
    key_columns, value_columns = named(keys, "keys"), named(values, "values")
    names = op if isinstance(op, tuple) else (op,) * len(value_columns)
    positions = range(len(value_columns)) if isinstance(values, tuple) else [0] * len(names)
    if len(names) != len(positions):
        raise ValueError(f"op has {len(names)} entries but values has {len(positions)}")
    pairs = list(zip(positions, names, strict=True))
    aggregates = [ops.Aggregate(column=i, op=_choose(_OPERATORS, name, "op")) for i, name in pairs]
    sources = list(value_columns)
    count = len(key_columns)
    return Operation(
        "reduce_by_key",
        {**key_columns, **value_columns, **named(offsets, "offsets")},
        lambda columns: ops.ReduceByKeyRequest(
            keys=columns[:count],
            values=columns[count : count + len(sources)],
            aggregates=aggregates,
            segments=None if offsets is None else ops.Segments(offsets=columns[-1]),
        ),
        _moved(key_columns, "keys")
        + [Result(f"results.{n}", sources[i], op in _KEEP_TYPE) for n, (i, op) in enumerate(pairs)],
        "ReduceByKey" if offsets is None else None,
    )


def compact(x: Columns, mask: Any = None, where: Sequence[Predicate] = ()) -> Operation:
    moved = named(x, "x")
    predicates = [
        ops.Predicate(
            column=predicate[0],
            comparison=_choose(_COMPARISONS, predicate[1], "a comparison"),
            operand=encode_scalar(predicate[2]) if len(predicate) > 2 else None,
        )
        for predicate in where
    ]
    return Operation(
        "compact",
        {**moved, **named(mask, "mask")},
        lambda columns: ops.CompactRequest(
            columns=columns[: len(moved)],
            mask=None if mask is None else columns[-1],
            predicates=predicates,
        ),
        _moved(moved),
        "Compact",
    )


def partition(x: Columns, buckets: Any, count: int) -> Operation:
    moved = named(x, "x")
    return Operation(
        "partition",
        {**moved, "buckets": buckets},
        lambda columns: ops.PartitionRequest(
            columns=columns[:-1], buckets=columns[-1], bucket_count=count
        ),
        [*_moved(moved), Result("offsets")],
    )


def compact_pool(pool: Any, starts: Any, live: Any) -> Operation:
    return Operation(
        "compact_pool",
        {"pool": pool, "starts": starts, "live": live},
        lambda columns: ops.CompactPoolRequest(pool=columns[0], starts=columns[1], live=columns[2]),
        [Result("pool", "pool", same_type=True), Result("starts", "starts")],
    )


def sort(
    x: Columns, by: Columns, descending: bool | tuple[bool, ...], nulls_first: bool
) -> Operation:
    moved = named(x, "x")
    inputs = dict(moved)
    positions = []
    for name, key in (moved if by is None else named(by, "by")).items():
        if not any(key is column for column in inputs.values()):
            inputs[name] = key
        positions.append([key is column for column in inputs.values()].index(True))
    ways = descending if isinstance(descending, tuple) else (descending,) * len(positions)
    if len(ways) != len(positions):
        raise ValueError(f"descending has {len(ways)} entries but there are {len(positions)} keys")
    keys = [
        steps.SortKey(column=position, descending=way, nulls_first=nulls_first)
        for position, way in zip(positions, ways, strict=True)
    ]
    return Operation(
        "sort", inputs, lambda columns: steps.SortStep(columns=columns, keys=keys), _moved(moved)
    )


def gather(x: Columns, indices: Any) -> Operation:
    moved = named(x, "x")
    return Operation(
        "gather",
        {**moved, "indices": indices},
        lambda columns: steps.GatherStep(columns=columns[:-1], indices=columns[-1]),
        _moved(moved),
    )


def scatter(x: Columns, indices: Any, into: Columns | int) -> Operation:
    moved = named(x, "x")
    length = into if isinstance(into, int) else None
    return Operation(
        "scatter",
        {**moved, "indices": indices, **named(into if length is None else None, "into")},
        lambda columns: steps.ScatterStep(
            columns=columns[: len(moved)],
            indices=columns[len(moved)],
            into=columns[len(moved) + 1 :],
            length=length,
        ),
        _moved(moved),
    )


def shift(x: Any, periods: int, fill: Number | None) -> Operation:
    scalar = encode_scalar(fill)
    return Operation(
        "shift",
        {"x": x},
        lambda columns: steps.ShiftStep(columns=columns, periods=periods, fill=scalar),
        [Result("columns.0", "x", same_type=True, same_rows=True)],
    )


def slice_rows(x: Any, start: int | None, stop: int | None) -> Operation:
    return Operation(
        "slice",
        {"x": x},
        lambda columns: steps.SliceStep(columns=columns, start=start, stop=stop),
        _moved({"x": x}),
    )


def concatenate(pieces: Sequence[Any]) -> Operation:
    return Operation(
        "concatenate",
        named(tuple(pieces), "pieces"),
        lambda columns: steps.ConcatenateStep(columns=columns),
        [Result("output", "pieces[0]", same_type=True)],
    )


def generate(kind: str, rows: Any, dtype: DTypeLike | None, **values: Number | None) -> Operation:
    """A sequence or a constant, of so many rows or as many as a column has."""
    message = steps.SequenceStep if kind == "sequence" else steps.ConstantStep
    fields: dict[str, Any] = {name: encode_scalar(value) for name, value in values.items()}
    fields["type"] = None if dtype is None else data_type(dtype, "dtype")
    return Operation(
        kind,
        {} if isinstance(rows, Number) else {"rows": rows},
        lambda like: message(like=like[0], **fields) if like else message(length=rows, **fields),
        [Result("output")],
    )
