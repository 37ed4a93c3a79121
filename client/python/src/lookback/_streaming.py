"""Operations on arrays in this process, as one call or as a stream."""

from typing import Any

import numpy as np

from lookback._columns import Array, as_array, common_length, decode, encode
from lookback._connection import Connection
from lookback._operations import Operation
from lookback.v1.column_pb2 import Column


def _field(response: Any, name: str) -> Column:
    field, _, position = name.partition(".")
    found = getattr(response, field)
    column: Column = found[int(position)] if position else found
    return column


def run(connection: Connection, operation: Operation) -> list[Array]:
    """A result is masked if its source is."""
    arrays = {name: as_array(rows, name) for name, rows in operation.inputs.items()}
    rows = common_length(arrays)
    step = max(connection.chunk_bytes // sum(array.itemsize for array in arrays.values()), 1)

    def chunk(start: int) -> Any:
        return operation.request([encode(array[start : start + step]) for array in arrays.values()])

    def call() -> list[Any]:
        if rows <= step:
            return [connection.ask(f"{operation.method}", chunk(0))]
        requests = map(chunk, range(0, rows, step))
        return list(connection.listen(f"Stream{operation.method}", requests))

    responses = connection.retrying(call)
    return [
        decode(
            [_field(response, result.name) for response in responses],
            masked=isinstance(arrays.get(result.source or ""), np.ma.MaskedArray),
        )
        for result in operation.results
    ]
