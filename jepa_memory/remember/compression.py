"""When facts are condensed: in the background, a batch at a time, and only with an LLM."""

from jepa_memory import checks
from jepa_memory.errors import LLMError
from jepa_memory.messages import new_id
from jepa_memory.records import Record
from jepa_memory.remember.condense import compress, compression_due
from jepa_memory.retrieval import embed
from jepa_memory.store import Stored
from jepa_memory.workspace.state import CONDENSED
from jepa_memory.workspace.workspace import Workspace


def schedule(workspace: Workspace, user: str) -> None:
    if workspace.llm is not None:
        workspace.background.submit(user, "compression", lambda: condense(workspace, user))


def condense(workspace: Workspace, user: str) -> list[str]:
    with workspace.read(user) as reading:
        view, folded = reading.view, reading.view.folded()
        facts = {fact.id: fact for fact in view.facts() if fact.id not in folded}
        if workspace.llm is None or not compression_due(len(facts)):
            return []
        epoch, vectors = view.state.epoch, [view.index.vector(id) for id in facts]
    try:
        results = compress(list(facts.values()), vectors, workspace.llm)
    except LLMError as error:
        return [f"Compression skipped: {error}"]
    if not results:
        return []
    records = [
        Record(
            id=new_id(),
            text=checks.text(result.text, "A condensed fact"),
            role=CONDENSED,
            category=result.category,
            at=max(at for id in result.sources if (at := facts[id].at)),
            tags=tuple(dict.fromkeys(tag for id in result.sources for tag in facts[id].tags)),
            importance=max(facts[id].importance for id in result.sources),
            sources=result.sources,
        )
        for result in results
    ]
    embedded = embed(workspace.encoder, records)
    sources = {id for record in records for id in record.sources}
    with workspace.edit(user) as edit:
        view = edit.view
        if view.state.epoch != epoch or sources & view.folded() or any(view[id].until for id in sources):
            return ["Compression skipped: the facts changed meanwhile."]
        for record, own in zip(records, embedded, strict=True):
            edit.add_fact(Stored(record), own)
    return [f"Compressed {len(sources)} facts into {len(records)}."]
