"""The flags that commands share, and what each group of them opens."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

import typer

import lookback
from lookback.cli._csv import CsvOptions, read_csv
from lookback.cli._output import destination, write
from lookback.cli._table import Field, Table, is_parquet, open_table, read_parquet

_server = functools.partial(typer.Option, rich_help_panel="Server")
_csv = functools.partial(typer.Option, rich_help_panel="CSV")


@dataclass
class Server:
    address: Annotated[str | None, _server(envvar="LOOKBACK_ADDRESS", help="HOST:PORT.")] = None
    tls: Annotated[bool, _server("--tls", envvar="LOOKBACK_TLS", help="Uses TLS.")] = False
    tls_ca: Annotated[Path | None, _server(envvar="LOOKBACK_TLS_CA", help="Whom to trust.")] = None
    tls_cert: Annotated[Path | None, _server(help="A client certificate, as PEM.")] = None
    tls_key: Annotated[Path | None, _server(help="Its private key.")] = None

    @contextmanager
    def connect(self) -> Iterator[lookback.Client]:
        """Before any file is read, which may take long."""
        with lookback.connect(**vars(self), retries=2) as client:
            try:
                client.info()
            except lookback.UnavailableError as error:
                raise ValueError(
                    f"no server answers at {client.address} ({error.message.rpartition(': ')[2]}); "
                    "start lookbackd, or check --address, LOOKBACK_ADDRESS and --tls"
                ) from None
            except lookback.UnauthenticatedError:
                raise ValueError(f"{client.address} needs a valid LOOKBACK_TOKEN") from None
            yield client


@dataclass
class Files:
    output: Annotated[Path | None, typer.Option("--output", "-o", help="CSV or Parquet.")] = None
    decimal: Annotated[str | None, _csv(help="The decimal mark, where it is in doubt.")] = None
    null: Annotated[str, _csv(help="The text that means null.")] = "NA"
    encoding: Annotated[str, _csv(help="utf-8, utf-16 or latin-1.")] = "utf-8"
    verbatim: Annotated[bool, _csv("--verbatim", help="Puts no ' before a formula.")] = False

    def process(
        self, source: Path, names: Sequence[str], job: Callable[[Table], tuple[list[Field], str]]
    ) -> None:
        """`names` are the columns that the job will ask for."""
        options = CsvOptions(self.decimal, self.null, self.encoding)
        with destination(self.output) as draft, open_table() as table:
            table.stage(f"reading {source.name}")
            if is_parquet(source):
                read_parquet(table, source)
            else:
                read_csv(table, source, options, names)
            result = job(table)
            table.stage("writing")
            write(table, *result, draft, self.verbatim)


def with_shared_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of the command's Server and Files parameters, as flags of its own."""
    own = dict(inspect.signature(command).parameters)
    groups = {
        name: one.annotation for name, one in own.items() if one.annotation in (Server, Files)
    }
    flags = [parameter for name, parameter in own.items() if name not in groups]
    for group in groups.values():
        flags += inspect.signature(group).parameters.values()

    @functools.wraps(command)
    def call(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    call.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    call.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return call
