"""The commands that show what they will change before they change it: forget and reread."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from jepa_memory.errors import InputError, NotFoundError
from jepa_memory.interfaces.cli.options import Db, Json, User, existing, hint, open_memory
from jepa_memory.records import Record
from jepa_memory.settings import DEFAULT_USER
from jepa_memory.terminal import counted, say

if TYPE_CHECKING:
    from jepa_memory import Erased, Memory, Reread

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


def forget(
    ids: Annotated[list[str] | None, typer.Argument(help="Ids, as `list` and `search` print them.")] = None,
    db: Db = None,
    user: User = DEFAULT_USER,
    session: Annotated[str | None, typer.Option(help="Erase this session whole.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Erase the user altogether.")] = False,
    preview: Annotated[bool, typer.Option("--preview", help="Show what would go, and erase nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="With --all or --session, do not ask first.")] = False,
    as_json: Json = False,
) -> None:
    """Erase memories for good, and whatever else reveals them."""
    from jepa_memory.interfaces.cli.output import labelled, print_erasure, print_json

    if bool(ids) + (session is not None) + everything != 1:
        raise InputError("Give either the ids to erase, --session or --all. `jepa-memory list` shows the ids.")
    if preview and (everything or as_json):
        raise InputError("--preview goes with ids or --session, and without --json. `list` shows what --all erases.")
    with open_memory(existing(db), None) as memory:
        if preview:
            targets: Sequence[str | None] = ids or [None]
            for id in targets:
                print_erasure(memory.preview_forget(id, session=session, user=user))
            return
        if everything:
            _confirm("--all", f"Erase everything about the user {user!r}?", yes)
            records, results = _forget_user(memory, user)
            lines = [f"Erased the user {user}, with {counted(len(records), 'record')}."]
        elif session is not None:
            erasure = memory.preview_forget(session=session, user=user)
            if not (yes or as_json):
                print_erasure(erasure)
            _confirm("--session", f"Erase the session {session!r}?", yes)
            records, results = erasure.records, [memory.forget_session(session, user=user)]
            lines = [f"Erased the session {session}, with {counted(len(records), 'record')}."]
        else:
            records, results = _forget_ids(memory, user, list(dict.fromkeys(ids or ())))
            lines = [f"Erased: {labelled(record)}" for record in records]
        current = {fact.id: fact for fact in memory.list(user=user)}
    lines += [f"Current again: {labelled(current[id])}" for each in results for id in each.restored if id in current]
    if as_json:
        print_json(records)
    else:
        say("\n".join(lines))
    for notice in dict.fromkeys(notice for result in results for notice in result.notices):
        hint(notice)


def _confirm(option: str, question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise InputError(f"{option} cannot be undone. Add --yes to confirm it.")
    typer.confirm(question, abort=True, err=True)


def _forget_user(memory: "Memory", user: str) -> tuple[list[Record], list["Erased"]]:
    known = user in memory.users()
    records = memory.list(user=user, kind=("fact", "message", "summary"), retired=True)
    result = memory.forget_user(user)  # even if unknown: it finishes an erasure that was cut short
    if not known:  # or a misspelt name would pass for an erasure
        raise NotFoundError(f"Nothing is stored for the user {user!r}, so nothing was erased. Check the name.")
    return records, [result]


def _forget_ids(memory: "Memory", user: str, ids: list[str]) -> tuple[list[Record], list["Erased"]]:
    """Erase records, after checking every id."""
    records, results = [], []
    for id in ids:
        try:
            records.append(memory.get(id, user=user))
        except NotFoundError:
            memory.forget(id, user=user)  # it refuses the id too, but first finishes an erasure that was cut short
            raise
    for id in ids:
        with suppress(NotFoundError):  # it went with an earlier one
            results.append(memory.forget(id, user=user))
    return records, results


def reread(
    db: Db = None,
    user: User = DEFAULT_USER,
    everyone: Annotated[bool, typer.Option("--all", help="Every user, one after another.")] = False,
    yes: Yes = False,
) -> None:
    """Extract facts from the stored messages again, after showing what would change."""
    from jepa_memory.interfaces.cli.output import labelled, say_wrapped

    def confirm(changes: "Reread") -> bool:
        for fact in changes.retired:
            say_wrapped("- ", labelled(fact), colour="red")
        for fact in changes.added:
            say_wrapped("+ ", labelled(fact), colour="green")
        say(f"{len(changes.added)} to add, {len(changes.retired)} to retire, {changes.unchanged} unchanged.")
        agreed = yes or (sys.stdin.isatty() and typer.confirm("Go ahead?", err=True))
        if not agreed:
            hint("Nothing was changed. --yes makes the changes without asking.")
        return agreed

    with open_memory(existing(db), None) as memory:
        if not everyone and user not in memory.users():
            raise NotFoundError(f"Nothing is stored for the user {user!r}. Name another with --user, or give --all.")
        for name in memory.users() if everyone else [user]:
            say(f"Reading the messages of {name}.", dim=True)
            memory.reread(user=name, confirm=confirm)
