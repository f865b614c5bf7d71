"""The commands import and export."""

import json
import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import jepa_memory
from jepa_memory.errors import InputError
from jepa_memory.interfaces.cli.commands.options import DEFAULT_USER, Db, EncoderName, JsonReport, User, existing
from jepa_memory.terminal import counted, printable, say

if TYPE_CHECKING:
    from jepa_memory.interfaces.transfer import Imported

_LONG = 1000  # items, from which a log is told of progress
_PLURALS = {"summary": "summaries"}


def import_(
    file: Annotated[Path, typer.Argument(help="An export's zip, folder or JSON, JSON Lines, or CSV.")],
    db: Db = None,
    user: Annotated[
        str | None,
        typer.Option(
            "--user",
            "-u",
            envvar="JEPA_MEMORY_USER",
            help=f"Whose memories these are. Default: the users that the file names, or else '{DEFAULT_USER}'.",
            show_default=False,
        ),
    ] = None,
    extract: Annotated[bool, typer.Option(help="Take facts from the user's messages.")] = True,
    llm: Annotated[bool, typer.Option("--llm", help="Extract with your LLM: a call for each user message.")] = False,
    encoder: EncoderName = None,
    as_json: JsonReport = False,
) -> None:
    """Import from ChatGPT, Claude, mem0, a table or an export. Importing it again adds nothing."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from jepa_memory.interfaces.transfer import import_file

    model = jepa_memory.LLM.from_environment() if llm else None
    if llm and model is None:
        raise InputError("--llm needs an LLM. Set OPENROUTER_API_KEY or JEPA_MEMORY_LLM_BASE_URL, or leave it out.")
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    task, tenths = bar.add_task("Checking", total=None), 0

    def show(done: int, total: int) -> None:
        nonlocal tenths
        bar.update(task, description="Importing", completed=done, total=total)
        if bar.disable and total >= _LONG and done * 10 // total > tenths:
            tenths = done * 10 // total
            typer.echo(f"{done:,} of {total:,}", err=True)

    try:
        with jepa_memory.Memory(db, checkpoint=None, encoder=encoder, llm=model) as memory, bar:
            report = import_file(memory, file, user=user, extract=extract, progress=show)
    except KeyboardInterrupt:
        typer.echo("Stopped. What was imported stays, and the same command goes on from there.", err=True)
        raise typer.Exit(130) from None
    if as_json:
        typer.echo(json.dumps(asdict(report), indent=2))
    else:
        _tell(report)


def export(
    file: Annotated[
        Path | None,
        typer.Argument(help="A .jsonl or .json file, which `import` restores whole, or a .csv. Default: print it."),
    ] = None,
    db: Db = None,
    user: User = DEFAULT_USER,
    everyone: Annotated[bool, typer.Option("--all-users", help="Export every user.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="A JSON array, in place of JSON Lines.")] = False,
) -> None:
    """Export all that is kept of a user."""
    from jepa_memory.interfaces.transfer import export_file

    printed = file is None or str(file) == "-"
    with jepa_memory.Memory(existing(db), checkpoint=None, llm=None) as memory:
        target = sys.stdout.buffer if printed or file is None else file
        counts = export_file(memory, target, user=None if everyone else user, format="json" if as_json else None)
    del counts["tombstone"]
    typer.echo(printable(f"Exported {_listed(counts)}{'' if printed else f' to {file}'}."), err=True)


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(counted(count, kind, _PLURALS.get(kind, "")) for kind, count in counts.items()) or "nothing"


def _tell(report: "Imported") -> None:
    whose = f"the user {report.users[0]}" if len(report.users) == 1 else counted(len(report.users), "user")
    say(f"Added {_listed(report.added)} for {whose} (format: {report.format}).")
    for reason, count in report.skipped.items():
        say(f"Skipped {count:,}: {reason}")
    for line in (*report.problems, *report.notices):
        say(line, colour="yellow")
    if "message" in report.added:
        say("Next: `jepa-memory chat`, or `jepa-memory search --kind message WORDS`.", dim=True)
