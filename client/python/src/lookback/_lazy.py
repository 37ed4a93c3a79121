"""Columns on the server, and expressions of them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lookback import _operations as operations
from lookback._columns import Array, Number, as_array, data_type, encode_scalar
from lookback._device import Device, Kept
from lookback._graph import Formula, Held, Node, Output, Step
from lookback._region import Region
from lookback.v1.column_pb2 import DATA_TYPE_BOOL, Scalar

_TESTS = {"EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"}
_TESTS |= {"IS_NULL", "IS_NAN"}
_KEEP_TYPE = {"AND", "OR", "XOR", "NOT", "IF", "COALESCE", "FLOOR"}
_ONE_RESPONSE_ROWS = 1 << 17


def _binary(function: str, *, swapped: bool = False) -> Callable[["Column", Any], "Column"]:
    def method(self: "Column", other: Any) -> "Column":
        return apply(function, other, self) if swapped else apply(function, self, other)

    return method


class Column:
    """A column on the server, or one that the server will compute when it is fetched or kept.

    A resident column's lease is renewed, and it is released when nothing refers to it any more.
    """

    __array_ufunc__ = None  # so that `array + column` comes here too

    def __init__(self, device: Device, node: Node, rows: int | None, is_bool: bool) -> None:
        self._device = device
        self._node = node
        self._rows = rows  # where that is known without asking
        self._is_bool = is_bool

    def __repr__(self) -> str:
        state = "resident" if isinstance(self._node, Held) else "lazy"
        return f"<lookback.Column, {state}, {'?' if self._rows is None else self._rows} rows>"

    def __bool__(self) -> bool:
        raise TypeError("a column has no truth value; use & and |, or item()")

    def __len__(self) -> int:
        return int(self._reduce("size").item()) if self._rows is None else self._rows

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        rows = self.fetch()
        if np.ma.is_masked(rows):
            raise ValueError("the column has nulls, which a plain array would lose; use fetch()")
        return np.asarray(rows, dtype)

    @property
    def handle(self) -> str | None:
        """Of a resident column."""
        return self._node.handle if isinstance(self._node, Held) else None

    def keep(self) -> "Column":
        """Computes the column, and leaves it on the server."""
        return keep([self])[0]

    def fetch(self, into: Region | None = None) -> Any:
        """Computes the column, and brings its rows here. With `into`, they are a view of that."""
        if into is None:
            return fetch([self])[0]
        node = self.keep()._node
        assert isinstance(node, Held)
        return self._device.download(node, into)

    def item(self) -> Any:
        """The value of a column of one row, or None if that is null."""
        [value] = self.fetch().tolist()
        return value

    __add__, __radd__ = _binary("ADD"), _binary("ADD", swapped=True)
    __sub__, __rsub__ = _binary("SUBTRACT"), _binary("SUBTRACT", swapped=True)
    __mul__, __rmul__ = _binary("MULTIPLY"), _binary("MULTIPLY", swapped=True)
    __truediv__, __rtruediv__ = _binary("DIVIDE"), _binary("DIVIDE", swapped=True)
    __floordiv__, __rfloordiv__ = _binary("FLOOR_DIVIDE"), _binary("FLOOR_DIVIDE", swapped=True)
    __mod__, __rmod__ = _binary("MODULO"), _binary("MODULO", swapped=True)
    __and__ = __rand__ = _binary("AND")
    __or__ = __ror__ = _binary("OR")
    __xor__ = __rxor__ = _binary("XOR")
    __eq__, __ne__ = _binary("EQUAL"), _binary("NOT_EQUAL")  # type: ignore[assignment]
    __lt__, __le__ = _binary("LESS"), _binary("LESS_EQUAL")
    __gt__, __ge__ = _binary("GREATER"), _binary("GREATER_EQUAL")

    def __neg__(self) -> "Column":
        return apply("NEGATE", self)

    def __abs__(self) -> "Column":
        return apply("ABS", self)

    def __invert__(self) -> "Column":
        return apply("NOT", self)

    def sqrt(self) -> "Column":
        return apply("SQRT", self)

    def floor(self) -> "Column":
        return apply("FLOOR", self)

    def is_null(self) -> "Column":
        return apply("IS_NULL", self)

    def is_nan(self) -> "Column":
        return apply("IS_NAN", self)

    def fill_null(self, value: Any) -> "Column":
        return apply("COALESCE", self, value)

    def astype(self, dtype: DTypeLike) -> "Column":
        """A value that an integer type cannot hold becomes null."""
        wire_type = data_type(dtype, "dtype")
        node = Formula("CAST", [self._node], wire_type)
        return Column(self._device, node, self._rows, wire_type == DATA_TYPE_BOOL)

    def __getitem__(self, key: Any) -> "Column":
        """The rows of a slice, those where a boolean column is true, or those at some indices."""
        if isinstance(key, slice):
            if key.step not in (None, 1):
                raise ValueError(f"a slice's step is {key.step} but must be 1")
            return self._do(operations.slice_rows(self, key.start, key.stop))
        key = on_device(self._device, key, "the key")
        return self._do((operations.compact if key._is_bool else operations.gather)(self, key))

    def shift(self, periods: int = 1, fill: Number | None = None) -> "Column":
        return self._do(operations.shift(self, periods, fill))

    def scan(self, op: str = "sum", **options: Any) -> "Column":
        """Takes the options of Client.scan."""
        return self._do(operations.scan(self, op, **options))

    def cumsum(self, by: operations.Columns = None) -> "Column":
        return self.scan("sum", by=by)

    def cummin(self, by: operations.Columns = None) -> "Column":
        return self.scan("min", by=by)

    def cummax(self, by: operations.Columns = None) -> "Column":
        return self.scan("max", by=by)

    def ffill(self, by: operations.Columns = None) -> "Column":
        return self.scan("last", by=by)

    def sum(self) -> "Column":
        """A column of one row, as are the next four. In an expression it stands for every row."""
        return self._reduce("sum")

    def min(self) -> "Column":
        return self._reduce("min")

    def max(self) -> "Column":
        return self._reduce("max")

    def mean(self) -> "Column":
        return self._reduce("mean")

    def count(self) -> "Column":
        return self._reduce("count")

    def _reduce(self, op: str) -> "Column":
        result = self._do(operations.reduce_by_key(None, self, op))
        result._rows = 1
        return result

    def _do(self, operation: operations.Operation) -> "Column":
        return defer(self._device, operation)[0]


def resident(device: Device, kept: Kept) -> Column:
    held, described = kept
    return Column(device, held, described.length, described.type == DATA_TYPE_BOOL)


def on_device(device: Device, rows: Any, name: str) -> Column:
    """Uploads an array."""
    if not isinstance(rows, Column):
        return resident(device, device.upload([as_array(rows, name)])[0])
    if rows._device is not device:
        raise ValueError(f"{name} belongs to another client")
    return rows


def defer(device: Device, operation: operations.Operation) -> list[Column]:
    inputs = {name: on_device(device, rows, name) for name, rows in operation.inputs.items()}
    step = Step(operation.kind, [column._node for column in inputs.values()], operation.request)

    def column(result: operations.Result) -> Column:
        source = inputs.get(result.source or "")
        rows = source._rows if source is not None and result.same_rows else None
        is_bool = source is not None and result.same_type and source._is_bool
        return Column(device, Output(step, result.name), rows, is_bool)

    return [column(result) for result in operation.results]


def apply(function: str, *arguments: Any) -> Column:
    device = next((one._device for one in arguments if isinstance(one, Column)), None)
    if device is None:
        raise TypeError("at least one argument must be a lookback.Column")
    operands = [
        encode_scalar(one) or Scalar()
        if one is None or isinstance(one, Number)
        else on_device(device, one, "an operand")
        for one in arguments
    ]
    lengths = {one._rows for one in operands if isinstance(one, Column)} - {1} or {1}
    is_bool = function in _TESTS or (
        function in _KEEP_TYPE
        and all(
            one._is_bool
            if isinstance(one, Column)
            else one.WhichOneof("value") in (None, "bool_value")
            for one in operands
        )
    )
    node = Formula(function, [one._node if isinstance(one, Column) else one for one in operands])
    return Column(device, node, lengths.pop() if len(lengths) == 1 else None, is_bool)


def where(condition: Any, then: Any, otherwise: Any) -> Column:
    """`then` where the condition is true, and `otherwise` where it is false or null."""
    return apply("IF", condition, then, otherwise)


def _device_of(columns: Sequence[Column]) -> Device:
    for i, column in enumerate(columns):
        if not isinstance(column, Column):
            raise TypeError(f"column {i} is a {type(column).__name__}, not a lookback.Column")
        on_device(columns[0]._device, column, f"column {i}")
    return columns[0]._device


def keep(columns: Sequence[Column]) -> list[Column]:
    device = _device_of(columns)
    lazy = [column._node for column in columns if column.handle is None]
    kept = iter(device.keep(lazy) if lazy else [])
    return [column if column.handle else resident(device, next(kept)) for column in columns]


def fetch(columns: Sequence[Column]) -> list[Array]:
    device = _device_of(columns)
    if sum(column._rows or 0 for column in columns) <= _ONE_RESPONSE_ROWS:
        return device.fetch([column._node for column in columns])
    nodes = [column._node for column in keep(columns)]
    return [device.download(node) for node in nodes if isinstance(node, Held)]
