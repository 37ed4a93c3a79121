"""A file's columns, as DuckDB holds them."""

import glob
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from rich import progress
from rich.console import Console, RenderableType


@dataclass(frozen=True)
class Field:
    """One column. Its SQL reads the table `source`, and never holds a user's text."""

    name: str
    type: str  # DuckDB's, of `value`
    value: str  # to compute with
    exact: str  # to group by, or to write to Parquet. A code such as 007 stays text
    shown: str  # to write to CSV
    doubt: str = ""  # why text that might be meant as numbers or dates is not

    @classmethod
    def plain(cls, name: str, type: str, sql: str) -> "Field":
        return cls(name, type, sql, sql, sql)

    @property
    def is_text(self) -> bool:
        return self.type == "VARCHAR"


class _Bar(progress.Progress):
    """Follows DuckDB's running query."""

    database: duckdb.DuckDBPyConnection | None = None

    def get_renderables(self) -> Iterable[RenderableType]:
        for task in self.tasks:
            percent = self.database.query_progress() if self.database else -1
            task.total, task.completed = (100, percent) if percent > 0 else (None, 0)
        return super().get_renderables()


class Table:
    def __init__(self, database: duckdb.DuckDBPyConnection, bar: _Bar) -> None:
        self.database = database
        self.fields: list[Field] = []
        self._bar = bar
        self._task = bar.add_task("", total=None)

    def stage(self, description: str) -> None:
        self._bar.update(self._task, description=description, refresh=True)

    def note(self, text: str) -> None:
        self._bar.console.out(f"lookback: {text}", highlight=False)

    def row(self, sql: str) -> tuple[Any, ...]:
        """The query's first row, if any."""
        return next(iter(self.database.execute(f"{sql} LIMIT 1").fetchall()), ())

    def matches(self, name: str) -> list[Field]:
        exact = [field for field in self.fields if field.name == name]
        return exact or [field for field in self.fields if fold(field.name) == fold(name)]

    def find(self, name: str) -> Field:
        found = self.matches(name)
        if len(found) != 1:
            cause = f"{len(found)} columns are" if found else "no column is"
            names = ", ".join(repr(field.name) for field in self.fields)
            raise ValueError(f"{cause} named {name!r}; the file has {names}")
        return found[0]

    def keys(self, names: Sequence[str]) -> list[Field]:
        """One name may list several, with commas."""
        split = (part for n in names for part in ([n] if self.matches(n) else n.split(",")))
        return list(dict.fromkeys(map(self.find, split)))

    def grouped(self, keys: Sequence[Field], values: Sequence[str]) -> list[pa.ChunkedArray]:
        """The rows' positions, the keys and the values, in the stable order of the keys."""
        columns = ["row_number() OVER () - 1", *(key.exact for key in keys), *values]
        order = ", ".join(str(i) for i in (*range(2, len(keys) + 2), 1))
        sql = f"SELECT {', '.join(columns)} FROM source" + (f" ORDER BY {order}" if keys else "")
        return list(pa.table(self.database.sql(sql)).columns)

    def attach(self, names: Sequence[str], columns: Sequence[Any]) -> list[Field]:
        """Makes these columns the table `result`."""
        aliases = [f"r{i}" for i in range(len(columns))]
        self.database.register("result", pa.table(list(columns), names=aliases))
        types = map(str, self.database.table("result").types)
        return [Field.plain(*field) for field in zip(names, types, aliases, strict=True)]


def fold(name: str) -> str:
    return name.strip().casefold()


@contextmanager
def open_table() -> Iterator[Table]:
    console = Console(stderr=True)
    bar = _Bar(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    with tempfile.TemporaryDirectory(prefix="lookback-") as spill:
        config: Any = {"temp_directory": spill, "autoinstall_known_extensions": False}
        with duckdb.connect(config=config) as database, bar:
            database.execute(
                "SET TimeZone = 'UTC';"
                "SET enable_progress_bar = true; SET enable_progress_bar_print = false"
            )
            bar.database = database
            yield Table(database, bar)


def literal_path(path: Path) -> str:
    """So that DuckDB takes it for neither a pattern nor a URL."""
    return glob.escape(str(path.absolute()))


def is_parquet(path: Path) -> bool:
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file; save the rows in one first")
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def read_parquet(table: Table, path: Path) -> None:
    rows = table.database.read_parquet(literal_path(path), hive_partitioning=False)
    for i, (name, type) in enumerate(zip(rows.columns, rows.types, strict=True)):
        table.fields.append(Field.plain(name, str(type), f"c{i}"))
    aliases = (f"#{i + 1} AS c{i}" for i in range(len(rows.columns)))
    rows.project(", ".join(aliases)).create_view("source")
