"""The command line's flags, and what each command opens before it starts to work."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal as format_bytes

import lookback
from lookback.cli import _jobs, _where
from lookback.cli._csv import CsvOptions, read_csv
from lookback.cli._output import destination, write
from lookback.cli._table import Field, Table, is_parquet, open_table, read_parquet

app = typer.Typer(
    help="Scan, reduce and compact CSV and Parquet files on a Lookback server.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_SERVER = "Server"
_CSV = "CSV"
File = Annotated[Path, typer.Argument(help="A CSV or Parquet file.")]
By = Annotated[list[str] | None, typer.Option(help="Groups by this column, or by several.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", help="A .csv or .parquet file to write.")
]
Address = Annotated[
    str | None,
    typer.Option(envvar="LOOKBACK_ADDRESS", help="HOST:PORT.", rich_help_panel=_SERVER),
]
Tls = Annotated[
    bool, typer.Option("--tls", envvar="LOOKBACK_TLS", help="Uses TLS.", rich_help_panel=_SERVER)
]
Ca = Annotated[
    Path | None,
    typer.Option(
        envvar="LOOKBACK_TLS_CA", help="The authorities to trust.", rich_help_panel=_SERVER
    ),
]
Cert = Annotated[
    Path | None, typer.Option(help="A client certificate, as PEM.", rich_help_panel=_SERVER)
]
Key = Annotated[Path | None, typer.Option(help="Its private key.", rich_help_panel=_SERVER)]
Decimal = Annotated[
    str | None,
    typer.Option(help="The decimal mark, . or , where it is in doubt.", rich_help_panel=_CSV),
]
Null = Annotated[str, typer.Option(help="The text that means null.", rich_help_panel=_CSV)]
Encoding = Annotated[str, typer.Option(help="utf-8, utf-16 or latin-1.", rich_help_panel=_CSV)]
Verbatim = Annotated[
    bool,
    typer.Option(
        "--verbatim", help="Puts no ' before text that looks like a formula.", rich_help_panel=_CSV
    ),
]


@contextmanager
def _connect(
    address: str | None, tls: bool, ca: Path | None, cert: Path | None, key: Path | None
) -> Iterator[lookback.Client]:
    with lookback.connect(
        address, tls=tls, tls_ca=ca, tls_cert=cert, tls_key=key, retries=2
    ) as client:
        try:
            client.info()
        except lookback.UnavailableError as error:
            raise ValueError(
                f"no server answers at {client.address} ({error.message.rpartition(': ')[2]}); "
                "start lookbackd, or check --address, LOOKBACK_ADDRESS and --tls"
            ) from None
        except lookback.UnauthenticatedError:
            raise ValueError(f"{client.address} needs a valid token in LOOKBACK_TOKEN") from None
        yield client


@dataclass
class _Files:
    source: Path
    csv: CsvOptions
    output: Path | None
    verbatim: bool

    def process(
        self, names: Sequence[str | None], job: Callable[[Table], tuple[list[Field], str]]
    ) -> None:
        """`names` are the columns that the job will ask for."""
        with destination(self.output) as draft, open_table() as table:
            table.stage(f"reading {self.source.name}")
            if is_parquet(self.source):
                read_parquet(table, self.source)
            else:
                read_csv(table, self.source, self.csv, [name for name in names if name])
            fields, rows = job(table)
            table.stage("writing")
            write(table, fields, rows, draft, self.verbatim)


@app.command()
def scan(
    file: File,
    column: Annotated[str, typer.Option(help="The column to scan.")],
    op: Annotated[str, typer.Option(help=", ".join(_jobs.SCANS) + ".")] = "sum",
    by: By = None,
    exclusive: Annotated[bool, typer.Option("--exclusive", help="Leaves out each row.")] = False,
    reverse: Annotated[bool, typer.Option("--reverse", help="Starts at the end.")] = False,
    name: Annotated[str | None, typer.Option(help="The new column's; else OP_COLUMN.")] = None,
    output: Output = None,
    address: Address = None,
    tls: Tls = False,
    tls_ca: Ca = None,
    tls_cert: Cert = None,
    tls_key: Key = None,
    decimal: Decimal = None,
    null: Null = "NA",
    encoding: Encoding = "utf-8",
    verbatim: Verbatim = False,
) -> None:
    """Adds a running total, or another running operator, as a last column."""
    aggregate = _jobs.Aggregate.of(op, column, _jobs.SCANS, "--op")
    files = _Files(file, CsvOptions(decimal, null, encoding), output, verbatim)
    with _connect(address, tls, tls_ca, tls_cert, tls_key) as client:
        files.process(
            [column, *(by or [])],
            lambda table: _jobs.scan(client, table, aggregate, by or [], name, exclusive, reverse),
        )


@app.command()
def reduce(
    file: File,
    agg: Annotated[
        list[str],
        typer.Option(help=f"OP:COLUMN, or size. Repeat it. OP is {', '.join(_jobs.REDUCTIONS)}."),
    ],
    by: By = None,
    output: Output = None,
    address: Address = None,
    tls: Tls = False,
    tls_ca: Ca = None,
    tls_cert: Cert = None,
    tls_key: Key = None,
    decimal: Decimal = None,
    null: Null = "NA",
    encoding: Encoding = "utf-8",
    verbatim: Verbatim = False,
) -> None:
    """Gives one row for each group, in the order of the keys."""
    pairs = (text.partition(":")[::2] for text in dict.fromkeys(agg))
    aggregates = [_jobs.Aggregate.of(*pair, _jobs.REDUCTIONS, "--agg") for pair in pairs]
    files = _Files(file, CsvOptions(decimal, null, encoding), output, verbatim)
    with _connect(address, tls, tls_ca, tls_cert, tls_key) as client:
        files.process(
            [*(one.column for one in aggregates), *(by or [])],
            lambda table: _jobs.reduce(client, table, aggregates, by or []),
        )


@app.command()
def compact(
    file: File,
    where: Annotated[list[str], typer.Option(help="Such as \"delay > 60 and origin = 'JFK'\".")],
    output: Output = None,
    address: Address = None,
    tls: Tls = False,
    tls_ca: Ca = None,
    tls_cert: Cert = None,
    tls_key: Key = None,
    decimal: Decimal = None,
    null: Null = "NA",
    encoding: Encoding = "utf-8",
    verbatim: Verbatim = False,
) -> None:
    """Keeps the rows that pass every condition."""
    conditions = [condition for text in where for condition in _where.parse(text)]
    files = _Files(file, CsvOptions(decimal, null, encoding), output, verbatim)
    with _connect(address, tls, tls_ca, tls_cert, tls_key) as client:
        files.process(
            [condition.column for condition in conditions],
            lambda table: _jobs.compact(client, table, conditions),
        )


@app.command()
def info(
    address: Address = None,
    tls: Tls = False,
    tls_ca: Ca = None,
    tls_cert: Cert = None,
    tls_key: Key = None,
) -> None:
    """Describes the server."""
    with _connect(address, tls, tls_ca, tls_cert, tls_key) as client:
        about = client.info()
    print(f"address        {client.address}\nversion        {about.version}")
    for device in about.devices:
        used, size = map(format_bytes, (device.used_bytes, device.pool_bytes))
        print(f"device         {device.id} ({device.name})\npool           {used} of {size} used")
    print(f"shared memory  {about.shared_memory_socket or 'off'}")
