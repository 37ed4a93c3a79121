"""Between NumPy arrays and the wire's columns. A masked row is a null."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from lookback.v1 import column_pb2
from lookback.v1.column_pb2 import Column, DataType, Scalar, SharedRows

Array = NDArray[Any]
Number = bool | int | float | np.integer | np.floating | np.bool_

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


def common_length(arrays: Mapping[str, Array]) -> int:
    if not arrays:
        raise ValueError("there are no columns")
    first_name, first = next(iter(arrays.items()))
    for name, array in arrays.items():
        if len(array) != len(first):
            raise ValueError(f"{name} has {len(array)} rows but {first_name} has {len(first)}")
    return len(first)


def encode(array: Array, place: SharedRows | None = None) -> Column:
    """`place` is where the rows already lie in shared memory."""
    column = Column(type=data_type(array.dtype, "a column"), length=len(array), shared=place)
    if place is None:
        column.data = np.asarray(array, dtype=dtype_of(column)).tobytes()
    if np.ma.is_masked(array):
        column.validity = np.packbits(~np.ma.getmaskarray(array), bitorder="little").tobytes()
    return column


def dtype_of(column: Column) -> np.dtype[Any]:
    return _DTYPES[column.type]


def null_rows(pieces: Sequence[Column]) -> Array | None:
    def of_piece(column: Column) -> Array:
        if not column.validity:
            return np.zeros(column.length, dtype=bool)
        bits = np.frombuffer(column.validity, dtype=np.uint8)
        return np.unpackbits(~bits, count=column.length, bitorder="little").view(bool)

    if not any(piece.validity for piece in pieces):
        return None
    return np.concatenate([of_piece(piece) for piece in pieces])


def as_masked(rows: Array, nulls: Array | None) -> Array:
    return rows if nulls is None else np.ma.MaskedArray(rows, mask=nulls)


def decode(pieces: Sequence[Column], *, masked: bool) -> Array:
    """Joins a column's pieces. The result is masked if `masked` is set or a row is null."""
    rows = np.concatenate([np.frombuffer(piece.data, dtype_of(piece)) for piece in pieces])
    nulls = null_rows(pieces)
    return as_masked(rows, np.zeros(len(rows), bool) if nulls is None and masked else nulls)


def encode_scalar(value: Number | None) -> Scalar | None:
    if value is None:
        return None
    if isinstance(value, bool | np.bool_):
        return Scalar(bool_value=bool(value))
    if isinstance(value, int | np.integer):
        return Scalar(int_value=int(value)) if value < 0 else Scalar(uint_value=int(value))
    return Scalar(float_value=float(value))
