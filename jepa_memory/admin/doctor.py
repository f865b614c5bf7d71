"""Checks of the store, the encoder, the checkpoints and the LLM. Each reports, whatever became of the others."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from jepa_memory.encoders import Array, EncoderSpec, load_encoder
from jepa_memory.errors import JepaMemoryError, StoreError
from jepa_memory.llm import LLM
from jepa_memory.records import Record
from jepa_memory.retrieval import Checkpoint
from jepa_memory.store import (
    EVERYONE,
    Database,
    NoStoreError,
    Store,
    Tables,
    deletions,
    existing_database,
    is_address,
    unchanged_store,
)
from jepa_memory.store.backfill import records_without_codes
from jepa_memory.store.reindex import NEXT_ENCODER
from jepa_memory.workspace.checkpoints import shipped

Verdict = Literal["ok", "note", "failed"]
Findings = Iterator[tuple[Verdict, str]]

_SAME_TEXT_COSINE = 0.95  # cosine of two embeddings of one text, with room for another precision
_RESTORE = "Restore it from a backup."


@dataclass(frozen=True)
class Finding:
    part: str
    verdict: Verdict
    text: str


def examine(location: str, checkpoint: str | None) -> Iterator[Finding]:
    """Run every check and yield its findings, without changing the store."""
    with ExitStack() as stack:
        try:
            database = stack.enter_context(closing(existing_database(location)))
            store = stack.enter_context(closing(unchanged_store(database)))
        except JepaMemoryError as error:
            yield Finding("store", "note" if isinstance(error, NoStoreError) else "failed", str(error))
            yield from _part("encoder", lambda: _encoder(None))
            yield from _part("checkpoint", lambda: _checkpoint(None, checkpoint))
        else:
            yield from _part("store", lambda: _store(store, database))
            yield from _part("encoder", lambda: _encoder(store))
            yield from _part("checkpoint", lambda: _checkpoint(store, checkpoint))
    yield from _part("llm", _llm)


def verify(store: Store) -> int:
    """Reads everything, and raises at the first damage. Returns the number of records."""
    name = store.database.name
    _verify_files(store.database)
    store.encoder()
    count, widths = 0, set[int]()
    for user in [EVERYONE, *store.users()]:
        try:
            with store.reading(user) as tables:
                count += _verify_user(tables, widths)
        except (ValueError, TypeError) as error:  # their messages can quote what is stored
            problem = str(error) if isinstance(error, _Broken) else "a row cannot be read"
            raise StoreError(f"{name} is damaged for the user {user!r}: {problem}. {_RESTORE}") from None
    return count


def _verify_files(database: Database) -> None:
    if damage := database.damage():
        raise StoreError(f"{database.name} is damaged ({' '.join(damage[0].split())}). {_RESTORE}")


class _Broken(ValueError):
    pass


def _verify_user(tables: Tables, widths: set[int]) -> int:
    ids, links = set[str](), set[str | None]()
    for rows, embeddings in tables.records(0):
        for row, own in zip(rows, embeddings, strict=True):
            ids.add(row.record.id)
            links.update(row.record.sources, row.spans or (), [row.successor])
            widths.add(own.vectors.shape[1])
            if len(widths) > 1 or not np.isfinite(own.vectors).all():
                raise _Broken(f"the vectors of {row.record.id} do not fit")
            if not all(codes and len(codes) % math.ceil(len(own.vector) / 8) == 0 for codes in own.codes):
                raise _Broken(f"the token codes of {row.record.id} do not fit")
    tables.retrievals()
    links.update(pair.id for pair in tables.pairs())
    if missing := links - ids - {None}:
        raise _Broken(f"the record {missing.pop()} is referred to but missing")
    if (version := tables.version()) and version.revision and any(tables.records(version.revision)):
        raise _Broken("some records are newer than the count of writes")
    return len(ids)


def _part(name: str, check: Callable[[], Findings]) -> Iterator[Finding]:
    """Run one check, and turn its error into a failed finding."""
    try:
        yield from (Finding(name, *finding) for finding in check())
    except JepaMemoryError as error:
        yield Finding(name, "failed", str(error))


def _store(store: Store, original: Database) -> Findings:
    older = store.database is not original
    if older:
        _verify_files(original)
    name, records = store.database.name, verify(store)
    yield "ok", f"{name} is whole. Users: {len(store.users()):,}. Records: {records:,}."
    if older:
        yield "note", "It has an older format, and a trial upgrade of a copy worked. Its first use upgrades it."
    if not is_address(name) and Path(name).stat().st_mode & 0o007:
        yield "note", "Others may be able to read the file. Restrict it with `chmod 600`."
    with store.reading(EVERYONE) as tables:
        target = tables.setting(NEXT_ENCODER)
    if target:
        yield "note", f"A move to {json.loads(target)['name']} is unfinished. Run `jepa-memory reindex` again."
    if not older and (waiting := records_without_codes(store)):
        yield "note", f"Older records without token codes: {waiting:,}. They gain them while the store is in use."
    if queued := deletions.queued(store):
        yield "note", f"Deletions that wait for the external tier: {len(queued):,}. Open a Memory with that tier."


def _spec(store: Store | None) -> EncoderSpec:
    return (store and store.encoder()) or EncoderSpec()


def _encoder(store: Store | None) -> Findings:
    encoder = load_encoder(_spec(store))
    sample = store and _sample(store)
    vector = encoder.documents([sample[0].document if sample else "test"])[0]
    if store and store.weights() not in ("", encoder.fingerprint):
        yield "failed", f"The weights of {encoder.spec} have changed. Restore them, or run `jepa-memory reindex`."
    elif sample and (vector.shape != sample[1].shape or not vector @ sample[1] > _SAME_TEXT_COSINE):
        yield "failed", f"{encoder.spec} no longer gives the vectors that are stored. Restore the model's files."
    else:
        yield "ok", f"{encoder.spec} gives vectors of {len(vector)} dimensions."


def _sample(store: Store) -> tuple[Record, Array] | None:
    for user in store.users():
        try:
            with store.reading(user) as tables:
                for rows, embeddings in tables.records(0):
                    return rows[0].record, embeddings[0].vector
        except (ValueError, TypeError):
            continue  # the store's own check reports it
    return None


def _checkpoint(store: Store | None, choice: str | None) -> Findings:
    if choice is None:
        yield "note", "None was chosen, so no predictor ranks."
    elif choice != "default":
        checkpoint = Checkpoint.load(choice)
        checkpoint.require((store and store.encoder()) or checkpoint.encoder)
        yield "ok", f"{choice} loads, and fits the encoder."
    elif shipped(_spec(store)):
        yield "ok", "The shipped one loads, and fits the encoder."
    else:
        yield "note", f"No shipped one fits {_spec(store)}, so no predictor ranks until one is trained."
    if store and choice == "default" and (count := verify_promoted(store)):
        yield "ok", f"The promoted ones that are in use load: {count}."


def verify_promoted(store: Store) -> int:
    seen, spec = set[str](), _spec(store)
    for user in [EVERYONE, *store.users()]:
        with store.reading(user) as tables:
            if (id := tables.active_checkpoint()) and id not in seen:
                Checkpoint.from_bytes(tables.checkpoint(id)).require(spec)
                seen.add(id)
    return len(seen)


def _llm() -> Findings:
    """Sends the request that extraction sends, about a made-up message."""
    from jepa_memory.extraction.llm_extractor import llm_facts

    llm = LLM.from_environment()
    if llm is None:
        yield "note", "None is set, so facts and summaries are made locally. Set OPENROUTER_API_KEY to use one."
        return
    facts, _ = llm_facts(llm, "I live in Porto, and I keep bees.", "", [], ("personal", "other"))
    if facts:
        yield "ok", f"{llm.model} at {llm.host} answers, and extracts facts."
    else:
        yield "failed", f"{llm.model} at {llm.host} finds no fact in a plain message. Choose a larger model."
