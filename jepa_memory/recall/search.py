"""Searching: retrieval's ranking, the user's corrections on top, and the log."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from jepa_memory import checks, retrieval
from jepa_memory.messages import Message, read_history
from jepa_memory.recall.browse import Filter
from jepa_memory.records import Hit
from jepa_memory.retrieval import RETRIEVERS, Query
from jepa_memory.settings import MAX_K
from jepa_memory.store import Retrieval, State
from jepa_memory.text.secrets import mask
from jepa_memory.workspace.workspace import Reading, Workspace

LOGGED_TEXT = 2000  # characters of a query or an earlier turn; more than an encoder reads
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
    checks.name(user, "user")
    k, retriever = checks.count(k, "k", MAX_K), checks.choice(retriever, "retriever", RETRIEVERS)
    min_score = None if min_score is None else checks.number(min_score, "min_score")
    query = encode_query(workspace, user, read_query(text), read_history(history))
    with workspace.read(user, query.text[:LOGGED_TEXT]) as reading:
        hits, state = rank(reading, query, wanted, k, retriever, min_score), reading.view.state
    log(workspace, user, state, query, hits)
    return hits


def read_query(text: object) -> str:
    return mask(checks.text(text, "query"))


def encode_query(workspace: Workspace, user: str, text: str, history: Sequence[str]) -> Query:
    """Earlier turns were stored a moment ago as a rule, and their vectors with them."""
    if not history:
        return Query.encode(workspace.encoder, text, now=workspace.now())
    with workspace.read(user) as reading:
        index = reading.view.index
        stored = {m.document: index.vector(m.id) for m in index.records("message")[-_RECENT:] if m.document in history}
    with workspace.encoder.reusing(stored):
        return Query.encode(workspace.encoder, text, history, workspace.now())


def rank(reading: Reading, query: Query, wanted: Filter, k: int, retriever: str, floor: float | None) -> list[Hit]:
    """What the user marked for this very query comes first or not at all. `raw` stays the untouched baseline."""
    index, checkpoint = reading.view.index, reading.checkpoint
    marks = {} if retriever == "raw" else reading.corrections
    hits = retrieval.search(
        index,
        query,
        checkpoint,
        kinds=wanted.kinds,
        k=k + len(marks),
        retriever=retriever,
        keep=wanted.keep,
        min_score=floor,
    )
    if not marks:
        return hits
    good = retrieval.search(
        index,
        query,
        checkpoint,
        kinds=wanted.kinds,
        k=len(marks),
        retriever=retriever,
        keep=lambda record: marks.get(record.id, False) and wanted.passes(record),
    )
    others = [hit for hit in hits if hit.id not in marks]
    least = [hit.score for hit in others[:1]] + ([] if floor is None else [floor])
    lifted = [replace(hit, score=max([hit.score, *least]), signals={**hit.signals, "feedback": 1.0}) for hit in good]
    return (lifted + others)[:k]


def log(workspace: Workspace, user: str, state: State, query: Query, hits: Sequence[Hit]) -> None:
    if not (workspace.log and state.revision and query.text.strip() and query.now):
        return
    entry = Retrieval(
        query=query.text[:LOGGED_TEXT],
        history=tuple(turn[:LOGGED_TEXT] for turn in query.history),
        candidates=tuple(hit.id for hit in hits[:_LOGGED_HITS]),
        at=query.now,
    )
    workspace.store.log.add(user, entry, state.epoch)
