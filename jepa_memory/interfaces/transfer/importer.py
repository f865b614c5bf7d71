"""Importing a file: it is read once to check it and count, and once more to store it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from jepa_memory import checks
from jepa_memory.errors import InputError, StoreError
from jepa_memory.interfaces.transfer import native
from jepa_memory.interfaces.transfer.bulk import Entry, Tally, store_entries
from jepa_memory.interfaces.transfer.reader import Reader
from jepa_memory.interfaces.transfer.restore import Restorer
from jepa_memory.memory import Memory, workspace_of
from jepa_memory.records import CONDENSED, Record
from jepa_memory.settings import DEFAULT_USER
from jepa_memory.store import Stored
from jepa_memory.tabular import lookalikes
from jepa_memory.text.redaction import ERASED
from jepa_memory.workspace.users import Users

_OTHERS = "other users'"
_BATCH = 200  # items in a transaction, which other writers wait for
_BATCH_TEXT = 200_000  # characters


@dataclass(frozen=True, kw_only=True)
class Imported:
    format: str
    users: tuple[str, ...]
    added: Mapping[str, int]  # by kind: message, fact, summary, pair, value
    skipped: Mapping[str, int]  # by reason
    problems: tuple[str, ...]  # where the first unreadable items are, and what is wrong with each
    notices: tuple[str, ...]


def import_file(
    memory: Memory,
    path: str | os.PathLike[str],
    *,
    user: str | None = None,
    extract: bool = True,
    progress: Callable[[int, int], None] | None = None,
) -> Imported:
    """Imports a file for `user`, or else for the users that it names. `progress` gets items done, and in all."""
    checks.flag(extract, "extract")
    file = Path(path).expanduser()
    owners, total = _survey(file, checks.optional_name(user, "user"))
    reader = Reader(file)
    workspace = workspace_of(memory)
    users, extractor = workspace.users.for_import(), workspace.extractor
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        if progress:
            progress(done, total)

    def chosen() -> Iterator[tuple[str, Any]]:
        for name, item in reader:
            if name in owners:
                yield owners[name], item
            elif isinstance(item, Entry) or native.section(item) != "tombstone":
                reader.tally.skipped[_OTHERS] += 1
            if name in owners and name != owners[name] and reader.format == native.FORMAT:
                _warn_of_renaming(item, reader.tally)

    if alike := lookalikes(owners.values()):
        reader.tally.notice(f"{alike[0]!r} and {alike[1]!r} were imported as two users.")
    advance(0)
    restorers: dict[str, Restorer] = {}
    begun: set[str] = set()
    before = _current_facts(users, owners.values())
    for (name, section), run in groupby(chosen(), _group):
        for batch in _batches(section, (item for _, item in run)):
            if name in begun and not _is_stored(users, name):
                raise StoreError(f"The user {name!r} was erased during the import, so it has stopped.")
            if section:
                restorers[name] = restorers.get(name) or Restorer(users, extractor, name, reader.tally)
                _restore(restorers[name], section, batch)
            else:
                store_entries(users, extractor, batch, name, extract, reader.tally)
            if _is_stored(users, name):
                begun.add(name)
            advance(len(batch))
    after = _current_facts(users, owners.values())
    if retired := before - after:
        reader.tally.notice(f"The import retired {len(retired):,} of the facts stored earlier. See `list --retired`.")
    outdated = reader.tally.added["fact"] - len(after - before)
    if outdated > 0 and reader.format != native.FORMAT:
        reader.tally.notice(f"Already replaced or expired: {outdated:,} of the added facts. See `list --retired`.")
    return Imported(
        format=reader.format or "table",
        users=tuple(sorted({*owners.values()})),
        added=dict(+reader.tally.added),
        skipped=dict(reader.tally.skipped.most_common()),
        problems=tuple(reader.problems),
        notices=tuple(reader.tally.notices),
    )


def _current_facts(users: Users, names: Iterable[str]) -> set[tuple[str, str]]:
    current, now = set(), users.now()
    for name in names:
        with users.store.reading(name) as tables:
            facts = (row.record for row in tables.of_kind("fact"))
            unexpired = (fact for fact in facts if fact.expires is None or fact.expires > now)
            current |= {(name, fact.id) for fact in unexpired if fact.until is None and fact.role != CONDENSED}
    return current


def _is_stored(users: Users, user: str) -> bool:
    with users.store.reading(user) as tables:
        return tables.epoch() is not None


def _survey(file: Path, user: str | None) -> tuple[dict[str | None, str], int]:
    """Read the file without storing. Returns which user each name in it is imported as, and the count of items."""
    reader = Reader(file)
    counts: dict[str | None, int] = {}
    for name, _ in reader:
        counts[name] = counts.get(name, 0) + 1
    if not counts and reader.format != native.FORMAT:
        if reader.problems:
            raise InputError(reader.problems[0])
        why = ", ".join(f"{count:,} {reason}" for reason, count in reader.tally.skipped.items())
        skipped = f" (skipped: {why})" if why else ""
        raise InputError(f"{file} holds no message or fact{skipped}. Check the file.")
    named = counts.keys() - {None}
    if user is None:
        if named and None in counts:
            raise InputError(f"{file} names a user on some rows only. Fill in the rest, or give --user.")
        owners = {name: name or DEFAULT_USER for name in counts}
    elif len(named) > 1 and user not in named:
        raise InputError(f"{file} holds {len(named)} users, and none is {user!r}. Name one, or leave out --user.")
    else:  # several people's memories are never poured into one
        owners = {name: user for name in counts if len(named) <= 1 or name == user}
    return owners, sum(counts[name] for name in owners)


def _warn_of_renaming(item: Any, tally: Tally) -> None:
    if native.section(item) == "tombstone":
        tally.notice("Under another user's name, what was erased can come back if its original file is imported again.")


def _group(pair: tuple[str, Any]) -> tuple[str, str | None]:
    return pair[0], None if isinstance(pair[1], Entry) else native.section(pair[1])


def _batches(section: str | None, items: Iterable[Any]) -> Iterator[list[Any]]:
    """Cut items into batches. Restored facts link to each other both ways, so they go in one, as do the pairs."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        record: object = None
        if isinstance(item, Entry):
            record = item.item
        elif isinstance(item, Stored):
            record = item.record
        size += len(record.text) if isinstance(record, Record) else 0
        full = len(batch) >= _BATCH or size >= _BATCH_TEXT
        awaits_reply = isinstance(record, Record) and record.text == ERASED  # alone, the reply would be screened out
        if full and not awaits_reply and section not in ("fact", "pair"):
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _restore(restorer: Restorer, section: str, batch: list[Any]) -> None:
    steps: dict[str, Callable[[Any], None]]
    steps = {"pair": restorer.pairs, "value": restorer.values, "tombstone": restorer.tombstones}
    steps.get(section, restorer.records)(batch)
