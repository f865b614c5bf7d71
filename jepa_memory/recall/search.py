"""Searching: retrieval's ranking, the user's corrections on top, and the log."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from jepa_memory import checks, retrieval
from jepa_memory.encoders import Encoder
from jepa_memory.extraction import Extractor
from jepa_memory.extraction.extractor import commands_privacy
from jepa_memory.extraction.privacy import may_be_private
from jepa_memory.messages import Message, mask_query, read_history, user_turns
from jepa_memory.recall.browse import Filter
from jepa_memory.records import Hit, Record
from jepa_memory.retrieval import RETRIEVERS, Query
from jepa_memory.retrieval.query import TURNS
from jepa_memory.retrieval.search import Eligible
from jepa_memory.settings import MAX_K
from jepa_memory.store import Retrieval, Version
from jepa_memory.store.digests import as_logged
from jepa_memory.text.markup import without_attachments
from jepa_memory.text.secrets import mask
from jepa_memory.workspace.state import UserState
from jepa_memory.workspace.users import Reading
from jepa_memory.workspace.workspace import Workspace

_LOGGED_HITS = 50
_RECENT = 200  # the last messages, among which a query's earlier turns are looked for


def search(
    workspace: Workspace,
    text: str,
    user: str,
    wanted: Filter,
    k: int,
    history: Iterable[Message | str] | None,
    retriever: str,
    min_score: float | None,
) -> list[Hit]:
    k = checks.count(k, "k", MAX_K)
    retriever = checks.choice(retriever, "retriever", RETRIEVERS)
    min_score = None if min_score is None else checks.number(min_score, "min_score")
    earlier = read_history(history)
    query = Query.encode(workspace.encoder, read_query(text, earlier), now=workspace.now())
    with workspace.users.read_for(user, as_logged(query.text)) as reading:
        query = with_history(query, user_turns(earlier), reading.state, workspace.encoder)
        hits = rank(reading, query, wanted, k, retriever, min_score)
        version = reading.state.version
    if workspace.log:
        log(workspace, user, version, query, [hit.id for hit in hits], probe=True)
    return hits


def read_query(text: object, earlier: Sequence[Record] = ()) -> str:
    """Validate a query, drop its attachments and mask its secrets."""
    return mask_query(mask(without_attachments(checks.text(text, "query"))), earlier)


def loggable(texts: Iterable[str], reader: Extractor) -> tuple[str, ...]:
    """Return the texts that are not private, in the form in which they are logged and paired."""
    return tuple(as_logged(text) for text in texts if not commands_privacy(text) and not reader.is_private(text))


def with_history(query: Query, history: Sequence[str], state: UserState, encoder: Encoder) -> Query:
    """Add the earlier turns to a query. Most were stored a moment ago, so their vectors are reused."""
    turns = tuple(map(without_attachments, history[-TURNS:]))
    if not turns:
        return query
    same_prefix = encoder.spec.query_prefix == encoder.spec.document_prefix
    recent = state.index.records("message")[-_RECENT:] if same_prefix else []
    vectors = {message.document: state.index.vector(message.id) for message in recent if message.document in turns}
    missing = [turn for turn in dict.fromkeys(turns) if turn not in vectors]
    if missing:
        vectors.update(zip(missing, encoder.queries(missing), strict=True))
    return replace(query, history=turns, earlier=np.stack([vectors[turn] for turn in turns]))


def rank(reading: Reading, query: Query, wanted: Filter, k: int, retriever: str, floor: float | None) -> list[Hit]:
    """Search, then put first or drop what the user marked for this exact query. `raw` stays the untouched baseline."""
    index, checkpoint = reading.state.index, reading.checkpoint
    corrections = {} if retriever == "raw" else reading.corrections
    find = partial(retrieval.search, index, query, checkpoint, retriever=retriever)
    masks: Eligible = {kind: wanted.mask(index, kind) for kind in wanted.kinds}
    hits = find(k=k + len(corrections), masks=masks, min_score=floor)
    if not corrections:
        return hits
    relevant = [id for id in corrections if corrections[id]]
    only_relevant: Eligible = {kind: masks[kind] & index.among(kind, relevant) for kind in wanted.kinds}
    good = find(k=len(corrections), masks=only_relevant)
    others = [hit for hit in hits if hit.id not in corrections]
    least = [hit.score for hit in others[:1]] + ([] if floor is None else [floor])
    lifted = [replace(hit, score=max([hit.score, *least]), signals={**hit.signals, "feedback": 1.0}) for hit in good]
    return (lifted + others)[:k]


def log(
    workspace: Workspace,
    user: str,
    version: Version,
    query: Query,
    found: Sequence[str],
    held: Sequence[str] = (),
    *,
    probe: bool = False,
) -> None:
    """Add a query to the retrieval log, unless it asks for privacy.

    `found` has the ids of the hits, and `held` those of the facts that a prompt held without recalling them.
    With `probe`, the reader checks the query for a request for privacy only if the faster probe suspects one.
    """
    reader = workspace.extractor
    if not (version.revision and query.text.strip() and query.now):
        return
    suspect = not probe or any(
        may_be_private(reader.network.folder, workspace.encoder, part.tokens) for part in query.parts
    )
    if commands_privacy(query.text) or (suspect and reader.is_private(query.text)):
        return
    entry = Retrieval(
        query=as_logged(query.text),
        history=loggable(query.history, reader),
        candidates=tuple(found[:_LOGGED_HITS]),
        at=query.now,
    )
    # Held facts get an entry of their own. Erasure reads both; labelling reads the last, so it counts them as misses.
    entries = [replace(entry, history=(), candidates=tuple(held)), entry] if held else [entry]
    workspace.store.log.add(user, entries, version.epoch)
