"""Writes a result whole, or not at all."""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import duckdb

from lookback.cli._table import Field, Table

# Text that a spreadsheet would run. A sign before a number, or alone, is harmless.
_FORMULA = r"(?s)^(\s*[=@]|\s*[+-].*[^-\d\s.,:%]|[\t\r])"


@contextmanager
def destination(path: Path | None) -> Iterator[Path]:
    """Gives a draft. If all goes well it replaces `path`, or is sent to standard output."""
    is_stream = path is None or (path.exists() and not path.is_file())
    if path is not None and (path.is_dir() or not path.parent.is_dir()):
        raise ValueError(f"cannot write {path}: it is a folder, or its folder does not exist")
    beside = None if path is None or is_stream else path.resolve().parent
    with tempfile.TemporaryDirectory(prefix=".lookback-", dir=beside) as folder:
        draft = Path(folder, path.name if path else "result.csv")
        yield draft
        if path is None or is_stream:
            with (
                draft.open("rb") as rows,
                path.open("wb") if path else nullcontext(sys.stdout.buffer) as stream,
            ):
                shutil.copyfileobj(rows, stream)
            return
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path.resolve())


def write(table: Table, fields: Sequence[Field], rows: str, path: Path, verbatim: bool) -> None:
    """`rows` is a FROM clause."""
    is_parquet = path.suffix.lower() in (".parquet", ".pq")
    columns = []
    for field in fields:
        sql, name = field.shown, field.name
        if is_parquet:
            sql = field.shown if field.is_text else field.exact
        elif not verbatim:
            name = re.sub(_FORMULA, r"'\1", name)
            sql = rf"regexp_replace({sql}, '{_FORMULA}', '''\1')" if field.is_text else sql
        columns.append(duckdb.SQLExpression(sql).alias(name))
    result = table.database.sql(f"FROM {rows}").select(*columns)
    if is_parquet:
        result.write_parquet(str(path))
    else:
        result.write_csv(str(path), header=True, sep="\t" if ".tsv" in path.suffixes else ",")
