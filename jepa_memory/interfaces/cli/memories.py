"""The commands on a user's memories: add, search, list, import and export."""

import json
import shlex
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import jepa_memory
from jepa_memory.errors import InputError
from jepa_memory.interfaces.cli.options import (
    CheckpointName,
    Db,
    EncoderName,
    Json,
    JsonReport,
    Metadata,
    Retriever,
    User,
    Where,
    entries,
    existing,
    hint,
    open_memory,
)
from jepa_memory.interfaces.names import checkpoint_named
from jepa_memory.records import Record
from jepa_memory.settings import DEFAULT_USER
from jepa_memory.terminal import counted, printable, say

if TYPE_CHECKING:
    from jepa_memory.interfaces.transfer import Imported
    from jepa_memory.memory import Memory

Kinds = Annotated[
    list[str] | None,
    typer.Option("--kind", metavar="KIND", help="fact, message or summary; repeat for several. Default: fact."),
]
Category = Annotated[str | None, typer.Option(help="Only this category.")]
Tag = Annotated[str | None, typer.Option(help="Only records with this tag.")]
Session = Annotated[str | None, typer.Option(help="Only this session.")]
Since = Annotated[str | None, typer.Option(help="From this UTC date or time, such as 2024-05-07.")]
Until = Annotated[str | None, typer.Option(help="Up to and including this UTC date or time.")]
Retired = Annotated[bool, typer.Option("--retired", help="Include what is no longer current.")]
_LONG = 1000  # items, from which progress is printed even without a terminal
_PLURALS = {"summary": "summaries"}


def add(
    text: Annotated[list[str], typer.Argument(help="The fact, as it is to be kept. '-' reads one a line from a pipe.")],
    db: Db = None,
    user: User = DEFAULT_USER,
    category: Annotated[str | None, typer.Option(help="Predicted when left out.")] = None,
    tag: Annotated[list[str] | None, typer.Option(metavar="TAG", help="Repeat for several.")] = None,
    importance: Annotated[float | None, typer.Option(help="From 0 to 1.")] = None,
    pinned: Annotated[bool, typer.Option("--pinned", help="Put it in every prompt.")] = False,
    at: Annotated[str | None, typer.Option(help="When it was said. Default: now.")] = None,
    metadata: Metadata = None,
    encoder: EncoderName = None,
    as_json: Json = False,
) -> None:
    """Store a fact."""
    scope = entries(metadata, "--metadata")
    texts = [" ".join(text)]
    if text == ["-"]:
        texts = [line for line in sys.stdin.buffer.read().decode("utf-8-sig", "replace").splitlines() if line.strip()]
    with open_memory(db, None, encoder) as memory:
        records = memory.add_many(
            texts,
            user=user,
            category=category,
            tags=tag,
            importance=importance,
            pinned=pinned or None,
            at=at,
            metadata=scope,
        )
    _print(records, as_json)
    if not records:
        hint("There was nothing to store.")


def search(
    query: Annotated[list[str], typer.Argument(help="What to look for.")],
    db: Db = None,
    user: User = DEFAULT_USER,
    k: Annotated[int, typer.Option("--k", "-k", help="How many to print.")] = 5,
    retriever: Retriever = "full",
    checkpoint: CheckpointName = "default",
    min_score: Annotated[float | None, typer.Option(help="Leave out what scores less.")] = None,
    kind: Kinds = None,
    category: Category = None,
    tag: Tag = None,
    session: Session = None,
    since: Since = None,
    until: Until = None,
    retired: Retired = False,
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Print the memories that best fit a query."""
    with ThreadPoolExecutor(1) as pool:
        location = _readable(db)
        _load_encoder(location, pool)
        memory = open_memory(location, checkpoint_named(checkpoint))
    with memory:
        hits = memory.search(
            " ".join(query),
            user=user,
            k=k,
            retriever=retriever,
            min_score=min_score,
            kind=kind or "fact",
            category=category,
            tag=tag,
            session=session,
            since=since,
            until=until,
            retired=retired,
            where=entries(where, "--where"),
        )
        _print(hits, as_json, " ".join(query))
        _explain(memory, user, kind, where, found=bool(hits))


def list_records(
    db: Db = None,
    user: User = DEFAULT_USER,
    kind: Kinds = None,
    category: Category = None,
    tag: Tag = None,
    session: Session = None,
    since: Since = None,
    until: Until = None,
    retired: Retired = False,
    where: Where = None,
    limit: Annotated[int | None, typer.Option(help="At most this many.")] = None,
    as_json: Json = False,
) -> None:
    """Print a user's memories, oldest first."""
    with open_memory(_readable(db), None) as memory:
        records = memory.list(
            user=user,
            kind=kind or "fact",
            category=category,
            tag=tag,
            session=session,
            since=since,
            until=until,
            retired=retired,
            where=entries(where, "--where"),
            limit=limit,
        )
        _print(records, as_json)
        _explain(memory, user, kind, where, found=bool(records))


def _readable(db: str | None) -> str:
    """Locates the store. A missing one reads as empty and is not made: a script may search before its first `add`."""
    from jepa_memory.store import NoStoreError

    try:
        return existing(db)
    except NoStoreError as error:
        hint(str(error))
        return ":memory:"


def _load_encoder(location: str, pool: ThreadPoolExecutor) -> None:
    """Loads the encoder while the rest is imported. A failure here comes up again in the search."""
    from jepa_memory.encoders import EncoderSpec, load_encoder
    from jepa_memory.store import open_store

    with closing(open_store(location)) as store:
        if store.encoder() == EncoderSpec():
            pool.submit(load_encoder(EncoderSpec()).encode, [""])


def _print(records: Sequence[Record], as_json: bool, query: str = "") -> None:
    from jepa_memory.interfaces.cli.output import print_json, print_rows

    if as_json:
        print_json(records)
    else:
        print_rows(records, query)


def _explain(memory: "Memory", user: str, kind: list[str] | None, where: list[str] | None, *, found: bool) -> None:
    """Hints that what is sought may lie under another user or other metadata, or in the messages."""
    if not found and (users := memory.users()):
        advice = ""
        if user not in users:
            advice = f" Choose one with --user, such as {users[0]!r}."
        elif where:
            advice = " Without --where, `jepa-memory list` shows each record's metadata."
        hint(f"Nothing found for the user {user!r}.{advice}")
    if not kind and sys.stdout.isatty() and memory.list(user=user, kind="message", limit=1):
        hint("That was the facts alone. Add --kind message for what was said.")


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
        _print_report(report, db)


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


def _print_report(report: "Imported", db: str | None) -> None:
    whose = f"the user {report.users[0]}" if len(report.users) == 1 else counted(len(report.users), "user")
    say(f"Added {_listed(report.added)} for {whose} (format: {report.format}).")
    for reason, count in report.skipped.items():
        say(f"Skipped {count:,}: {reason}")
    for line in (*report.problems, *report.notices):
        say(line, colour="yellow")
    if "message" in report.added:
        option = "" if DEFAULT_USER in report.users else f" --user {shlex.quote(report.users[0])}"
        store = ", with the same --db" if db else ""  # not repeated, as a URL may hold a password
        say(f"Next: `jepa-memory chat{option}`, or `jepa-memory search{option} --kind message WORDS`{store}.", dim=True)
