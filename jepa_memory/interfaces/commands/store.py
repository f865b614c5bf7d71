"""The commands add, search, list and forget. They call no LLM."""

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated

import typer

import jepa_memory
from jepa_memory.errors import InputError, NotFoundError
from jepa_memory.interfaces.commands.options import (
    DEFAULT_USER,
    CheckpointName,
    Db,
    EncoderName,
    Json,
    Retriever,
    User,
    checkpoint_named,
)
from jepa_memory.interfaces.terminal import labelled, print_json, row
from jepa_memory.records import Record
from jepa_memory.settings import default_db
from jepa_memory.terminal import counted, say

if TYPE_CHECKING:
    from jepa_memory.memory import Memory

Kinds = Annotated[
    list[str] | None, typer.Option("--kind", help="fact, message or summary; repeat for several. Default: fact.")
]
Category = Annotated[str | None, typer.Option(help="Only this category.")]
Tag = Annotated[str | None, typer.Option(help="Only records with this tag.")]
Session = Annotated[str | None, typer.Option(help="Only this session.")]
Since = Annotated[str | None, typer.Option(help="From this UTC date or time, such as 2024-05-07.")]
Until = Annotated[str | None, typer.Option(help="Up to and including this UTC date or time.")]
Retired = Annotated[bool, typer.Option("--retired", help="Include what is no longer current.")]


def add(
    text: Annotated[list[str], typer.Argument(help="The fact, as it is to be kept. '-' reads one a line from a pipe.")],
    db: Db = None,
    user: User = DEFAULT_USER,
    category: Annotated[str | None, typer.Option(help="Predicted when left out.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Repeat for several.")] = None,
    importance: Annotated[float | None, typer.Option(help="From 0 to 1.")] = None,
    pinned: Annotated[bool, typer.Option("--pinned", help="Never let it fade.")] = False,
    at: Annotated[str | None, typer.Option(help="When it was said. Default: now.")] = None,
    encoder: EncoderName = None,
    as_json: Json = False,
) -> None:
    """Store a fact."""
    texts = [" ".join(text)]
    if text == ["-"]:
        texts = [line for line in sys.stdin.buffer.read().decode("utf-8-sig", "replace").splitlines() if line.strip()]
    with _open(db, None, encoder) as memory:
        records = memory.add_many(
            texts, user=user, category=category, tags=tag, importance=importance, pinned=pinned or None, at=at
        )
    _print(records, as_json, "There was nothing to store.")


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
    as_json: Json = False,
) -> None:
    """Print the memories that best fit a query, with their scores."""
    with ThreadPoolExecutor(1) as pool:
        _load_encoder(db, pool)
        memory = _open(db, checkpoint_named(checkpoint))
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
        )
    _print(hits, as_json, f"Nothing found for the user {user}.")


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
    limit: Annotated[int | None, typer.Option(help="At most this many.")] = None,
    offset: Annotated[int, typer.Option(help="Skip this many first.")] = 0,
    as_json: Json = False,
) -> None:
    """Print a user's memories, oldest first."""
    with _open(db, None) as memory:
        records = memory.list(
            user=user,
            kind=kind or "fact",
            category=category,
            tag=tag,
            session=session,
            since=since,
            until=until,
            retired=retired,
            limit=limit,
            offset=offset,
        )
    _print(records, as_json, f"Nothing found for the user {user}.")


def forget(
    ids: Annotated[list[str] | None, typer.Argument(help="Ids, as `list` and `search` print them.")] = None,
    db: Db = None,
    user: User = DEFAULT_USER,
    everything: Annotated[bool, typer.Option("--all", help="Erase the user altogether.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="With --all, do not ask first.")] = False,
    as_json: Json = False,
) -> None:
    """Erase memories for good, with all that was derived from them."""
    if bool(ids) == everything:
        raise InputError("Give either the ids to erase or --all. `jepa-memory list` shows the ids.")
    if everything and not yes:
        if not sys.stdin.isatty():
            raise InputError("--all cannot be undone. Add --yes to confirm it.")
        typer.confirm(f"Erase everything about the user {user!r}?", abort=True, err=True)
    with _open(db, None) as memory:
        if everything:
            records = memory.list(user=user, kind=("fact", "message", "summary"), retired=True)
            memory.forget_user(user)
            lines = [f"Erased the user {user}, with {counted(len(records), 'record')}."]
        else:
            # Every id is checked before any is erased.
            records = [memory.get(id, user=user) for id in dict.fromkeys(ids or ())]
            lines = [f"Erased: {labelled(record, 200)}" for record in records]
            for record in records:
                with suppress(NotFoundError):  # it went with an earlier one
                    memory.forget(record.id, user=user)
    if as_json:
        print_json(records)
    else:
        say("\n".join(lines))


def _load_encoder(db: str | None, pool: ThreadPoolExecutor) -> None:
    """Its weights load while the rest is imported. A failure here comes up again in the search."""
    from jepa_memory.encoders import EncoderSpec, load_encoder
    from jepa_memory.store import open_store

    with closing(open_store(default_db() if db is None else db)) as store:
        if store.encoder() == EncoderSpec():
            pool.submit(load_encoder(EncoderSpec()).encode, [""])


def _open(db: str | None, checkpoint: str | None, encoder: str | None = None) -> "Memory":
    return jepa_memory.Memory(db, checkpoint=checkpoint, encoder=encoder, llm=None)


def _print(records: Sequence[Record], as_json: bool, otherwise: str) -> None:
    if as_json:
        print_json(records)
    elif records:
        say("\n".join(map(row, records)))
    else:
        typer.echo(otherwise, err=True)
