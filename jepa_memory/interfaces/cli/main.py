"""The `jepa-memory` command. Its modules import nothing heavy until a command runs."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from jepa_memory.errors import JepaMemoryError
from jepa_memory.interfaces.cli.commands import (
    chat,
    dashboard,
    experiments,
    learn,
    maintenance,
    servers,
    store,
    transfer,
)
from jepa_memory.terminal import printable

app = typer.Typer(
    context_settings={"help_option_names": ["--help", "-h"]},
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(chat.chat)
app.command()(store.add)
app.command()(store.search)
app.command("list")(store.list_records)
app.command()(store.forget)
app.command("import")(transfer.import_)
app.command()(transfer.export)
app.command()(learn.learn)
app.command()(learn.rollback)
app.command()(dashboard.dashboard)
app.command()(maintenance.doctor)
app.command()(maintenance.backup)
app.command()(maintenance.copy)
app.command()(maintenance.reindex)
app.command()(servers.serve)
app.command()(servers.mcp)
app.command(context_settings=experiments.TO_HYDRA)(experiments.train)
app.command(context_settings=experiments.TO_HYDRA)(experiments.evaluate)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"jepa-memory {version('jepa-memory')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Long-term memory for chat assistants that learns what to recall."""


def main() -> None:
    atexit.register(gc.freeze)  # collecting the libraries' objects on the way out is a tenth of a cold search
    try:
        app(prog_name="jepa-memory")
    except JepaMemoryError as error:
        sys.exit(printable(f"Error: {error}"))
