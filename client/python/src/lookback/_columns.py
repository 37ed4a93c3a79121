"""Between NumPy arrays and the wire's columns. A masked row is a null."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from lookback.v1 import column_pb2
from lookback.v1.column_pb2 import Column, DataType, Scalar

Array = NDArray[Any]
Number = bool | int | float | np.number[Any] | np.bool_

_DTYPES: dict[DataType, np.dtype[Any]] = {
    getattr(column_pb2, f"DATA_TYPE_{name.upper()}"): np.dtype(name).newbyteorder("<")
    for name in (
        "bool",
        *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
        *(f"float{bits}" for bits in (16, 32, 64)),
    )
}
_DATA_TYPES = {dtype: data_type for data_type, dtype in _DTYPES.items()}


def data_type(dtype: DTypeLike, name: str) -> DataType:
    found = _DATA_TYPES.get(np.dtype(dtype).newbyteorder("<"))
    if found is None:
        raise TypeError(f"{name} has dtype {np.dtype(dtype)}; use booleans, integers or floats")
    return found


def as_array(rows: ArrayLike, name: str) -> Array:
    array = np.asanyarray(rows)
    if array.ndim != 1:
        raise ValueError(f"{name} has {array.ndim} dimensions but must have one")
    data_type(array.dtype, name)
    return array


def encode(array: Array) -> Column:
    wire_type = data_type(array.dtype, "a column")
    data = np.asarray(array, dtype=_DTYPES[wire_type]).tobytes()
    if not np.ma.is_masked(array):
        return Column(type=wire_type, data=data)
    validity = np.packbits(~np.ma.getmaskarray(array), bitorder="little")
    return Column(type=wire_type, data=data, validity=validity.tobytes())


def _nulls(column: Column) -> NDArray[np.bool_]:
    if not column.validity:
        return np.zeros(column.length, dtype=bool)
    bits = np.frombuffer(column.validity, dtype=np.uint8)
    return np.unpackbits(~bits, count=column.length, bitorder="little").view(bool)


def decode(pieces: Sequence[Column], *, masked: bool) -> Array:
    """Joins a column's pieces. The result is masked if `masked` is set or a row is null."""
    data = np.concatenate([np.frombuffer(piece.data, _DTYPES[piece.type]) for piece in pieces])
    if not masked and not any(piece.validity for piece in pieces):
        return data
    return np.ma.MaskedArray(data, mask=np.concatenate([_nulls(piece) for piece in pieces]))


def encode_scalar(value: Number | None) -> Scalar | None:
    if value is None:
        return None
    if isinstance(value, bool | np.bool_):
        return Scalar(bool_value=bool(value))
    if isinstance(value, int | np.integer):
        return Scalar(int_value=int(value)) if value < 0 else Scalar(uint_value=int(value))
    return Scalar(float_value=float(value))
