"""Finds a CSV file's delimiter and header, and reads its cells as text."""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb

from lookback.cli._cells import describe
from lookback.cli._table import Table, fold, literal_path

_DELIMITERS = ";\t|,"
_HEADER_LINES = 50
_READ = """read_csv($path, columns = $columns, delim = $delimiter, quote = $quote, escape = $quote,
    encoding = $encoding, auto_detect = false, hive_partitioning = false, {})"""


@dataclass(frozen=True)
class CsvOptions:
    decimal: str | None
    null: str
    encoding: str

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal is {self.decimal!r} but must be '.' or ','")


@dataclass(frozen=True)
class _Header:
    delimiter: str
    row: int
    names: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.names))


def _find_header(lines: Sequence[str], wanted: Sequence[str]) -> _Header:
    """The first row that names the most of the wanted columns. A title is a narrow row."""
    rows = [
        _Header(delimiter, row, [cell.strip() for cell in cells])
        for delimiter in _DELIMITERS
        for row, cells in enumerate(csv.reader(lines, delimiter=delimiter))
        if any(map(str.strip, cells))
    ]
    if not rows:
        raise ValueError("there is no header")
    names = {fold(part) for name in wanted for part in (name, *name.split(","))}
    widest = max(row.filled for row in rows)
    shapes = Counter((row.delimiter, len(row.names)) for row in rows)

    def rank(header: _Header) -> tuple[int, ...]:
        found = len(names.intersection(map(fold, header.names)))
        agreeing = shapes[header.delimiter, len(header.names)] * (len(header.names) > 1)
        return found, 2 * header.filled > widest, -header.row, agreeing

    return max(rows, key=rank)


def read_csv(table: Table, path: Path, options: CsvOptions, wanted: Sequence[str]) -> None:
    """`wanted` are names that the header should have."""
    try:
        _read(table, path, options, wanted)
    except (duckdb.InvalidInputException, csv.Error, ValueError) as error:
        cause = str(error).removeprefix("Invalid Input Error: ")
        if "Invalid unicode" in cause:
            cause = f"it is not {options.encoding} text; save it as UTF-8 CSV, or give --encoding"
        elif "invalid state" in cause:
            cause = "it mixes CRLF and LF line ends, or has a stray quote"
        raise ValueError(f"cannot read {path}: {cause}") from None


def _read(table: Table, path: Path, options: CsvOptions, wanted: Sequence[str]) -> None:
    file = {"path": literal_path(path), "encoding": options.encoding}
    lines = table.database.execute(
        f"FROM {_READ.format('header = false, strict_mode = false')} LIMIT {_HEADER_LINES}",
        {**file, "columns": {"line": "VARCHAR"}, "delimiter": "\x1f", "quote": ""},
    ).fetchall()
    header = _find_header([f"{line or ''}\n" for [line] in lines], wanted)
    cells = [f"c{i}" for i in range(len(header.names))]
    table.database.execute(
        f"""CREATE TABLE source AS
        FROM {_READ.format("skip = $skip, header = true, store_rejects = true")}
        WHERE trim(concat({", ".join(cells)})) != ''""",
        {
            **file,
            "columns": dict.fromkeys(cells, "VARCHAR"),
            "delimiter": header.delimiter,
            "quote": '"',
            "skip": header.row,
        },
    )
    rejected = table.row(
        r"""SELECT line, error_message FROM reject_errors
        WHERE NOT regexp_full_match(csv_line, '[\s,;|"]*') ORDER BY line"""
    )
    if rejected:
        line, cause = rejected
        raise ValueError(f"line {line} does not fit the header on line {header.row + 1}: {cause}")
    table.fields = describe(table, header.names, header.delimiter, options.decimal, options.null)
