"""Tells from a CSV column's cells, all of them, whether it holds numbers, times or text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lookback.cli._table import Field, Table

# These mean null among numbers and times, where they can mean nothing else.
_NO_VALUE = "'', 'na', 'n/a', '#n/a', 'nan', 'null', 'none'"
_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"\d\d?:\d\d(:\d\d(\.\d{1,6})?)?"


@dataclass(frozen=True)
class _Reading:
    type: str
    pattern: str
    text: str = "{}"  # the SQL that puts a cell into DuckDB's spelling
    doubtful: str = ""  # cells that could as well have a mark between their thousands


def _readings(delimiter: str, decimal: str | None) -> list[_Reading]:
    """In the order in which they are tried."""
    readings: list[_Reading] = []
    for mark in decimal or ".,":
        other = ".,".replace(mark, "")
        digits = r"\d+" + (rf"|[1-9]\d{{0,2}}([{other}]\d{{3}})+" if decimal else "")
        text = f"replace(replace({{}}, '{other}', ''), ',', '.')"
        if not readings:
            readings.append(_Reading("BIGINT", rf"[+-]?({digits})", text))
        number = rf"(?i)[+-]?((({digits})([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)"
        in_doubt = decimal is None and (mark == "," or delimiter == ";")
        doubtful = rf"[+-]?(\d+|[1-9]\d{{0,2}}[{mark}]\d{{3}})" if in_doubt else ""
        readings.append(_Reading("DOUBLE", number, text, doubtful))
    return [
        *readings,
        _Reading("BOOLEAN", "(?i)true|false", "lower({})"),
        _Reading("DATE", _DATE),
        _Reading("TIMESTAMP", f"{_DATE}([ T]{_TIME})?"),
        _Reading("TIMESTAMPTZ", rf"{_DATE}[ T]{_TIME}(Z|[+-]\d\d(:?\d\d)?)"),
        _Reading("TIME", _TIME),
    ]


def describe(
    table: Table, names: Sequence[str], delimiter: str, decimal: str | None, null: str
) -> list[Field]:
    """Of the columns c0, c1 and so on. Those with neither a name nor a cell are left out."""
    table.database.execute("SET VARIABLE null_text = ?", [null])
    readings = _readings(delimiter, decimal)
    return [
        _describe(table, name or f"column{i}", f"c{i}", readings)
        for i, name in enumerate(names)
        if name or table.row(f"SELECT 1 FROM source WHERE trim(c{i}) != ''")
    ]


def _describe(table: Table, name: str, column: str, readings: Sequence[_Reading]) -> Field:
    is_null = f"trim({column}) = getvariable('null_text')"
    is_missing = f"{is_null} OR lower(trim({column})) IN ({_NO_VALUE})"
    cell = f"(CASE WHEN NOT ({is_missing}) THEN trim({column}) END)"

    table.database.execute(
        f"""CREATE OR REPLACE TABLE cells AS
        SELECT {column}, min(rowid) + 1 AS at_row FROM source GROUP BY 1 ORDER BY 2"""
    )

    def first(condition: str) -> tuple[Any, ...]:
        """The row and the text of the first cell that meets it, if any does."""
        return table.row(
            f"SELECT at_row, {cell} FROM cells WHERE {cell} IS NOT NULL AND {condition}"
        )

    def fits(pattern: str) -> str:
        return f"regexp_full_match({cell}, '{pattern}')"

    misfits = []
    doubt = ""
    for reading in readings:
        text = reading.text.format(cell)
        value = f"TRY_CAST({text} AS {reading.type})"
        if misfit := first(f"NOT ({fits(reading.pattern)} AND {value} IS NOT NULL)"):
            misfits.append(misfit)
        elif reading.type == "DOUBLE" and not first(f"NOT {fits(readings[0].pattern)}"):
            doubt = "row {} has {}, which passes 64 bits".format(*misfits[0])
            break
        elif reading.doubtful and not first(f"NOT {fits(reading.doubtful)}"):
            doubt = "row {} has {!r}, whose mark may be for decimals or thousands; give --decimal"
            doubt = doubt.format(*misfits[0])
            break
        else:
            is_code = reading.type == "BIGINT" and first(fits(r"0\d+|\+\d+"))
            return Field(name, reading.type, value, cell if is_code else value, text)

    if not doubt and first(fits(r"[^\pL]*\d[^\pL]*")):
        doubt = "row {} has {!r}, which is not a number or an ISO date".format(*max(misfits))
    if table.row(f"SELECT 1 FROM cells WHERE {is_null} AND trim({column}) != ''"):
        [null] = table.row("SELECT getvariable('null_text')")
        table.note(f"{null!r} in {name!r} is read as null; --null '' keeps it")
    shown = f"(CASE WHEN NOT ({is_null}) THEN {column} END)"
    trimmed = f"nullif(nfc_normalize(trim({shown})), '')"
    return Field(name, "VARCHAR", trimmed, trimmed, shown, doubt)
