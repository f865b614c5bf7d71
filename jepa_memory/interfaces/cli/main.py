"""The `jepa-memory` command. Its modules import nothing heavy until a command runs."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from jepa_memory.errors import JepaMemoryError
from jepa_memory.interfaces.cli import admin, apps, memories, upkeep
from jepa_memory.terminal import printable

app = typer.Typer(
    context_settings={"help_option_names": ["--help", "-h"]},
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(apps.chat)
app.command()(memories.add)
app.command()(memories.search)
app.command("list")(memories.list_records)
app.command()(upkeep.forget)
app.command()(upkeep.reread)
app.command("import")(memories.import_)
app.command()(memories.export)
app.command()(admin.learn)
app.command()(admin.rollback)
app.command()(apps.dashboard)
app.command()(admin.doctor)
app.command()(admin.backup)
app.command()(admin.copy)
app.command()(admin.reindex)
app.command()(apps.serve)
app.command()(apps.mcp)
app.command(context_settings=admin.TO_HYDRA)(admin.train)
app.command(context_settings=admin.TO_HYDRA)(admin.evaluate)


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
