"""The `jepa-memory` command. Its modules import nothing heavy until a command runs."""

import sys

import typer

from jepa_memory.errors import JepaMemoryError
from jepa_memory.interfaces.commands import chat, dashboard, experiments, learn, maintenance, servers, store, transfer
from jepa_memory.terminal import printable

app = typer.Typer(
    help="Long-term memory for chat assistants that learns what to recall.",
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


def main() -> None:
    try:
        app(prog_name="jepa-memory")
    except JepaMemoryError as error:
        sys.exit(printable(f"Error: {error}"))
