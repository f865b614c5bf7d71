"""When summaries are written. Each new one has the last as a source, and retires it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from jepa_memory import checks
from jepa_memory.llm import LLM
from jepa_memory.messages import new_id
from jepa_memory.records import Record
from jepa_memory.remember.summarize import summarize
from jepa_memory.retrieval import embed
from jepa_memory.store import Stored
from jepa_memory.workspace.state import DAY, SESSION, Scope, View, day_of
from jepa_memory.workspace.workspace import Workspace

_WRITTEN = 10  # summaries that one archiving asks the LLM for: an import can leave thousands of sessions open


@dataclass(frozen=True, kw_only=True)
class Archived:
    summaries: list[Record]  # those that were written
    notices: tuple[str, ...] = ()


def schedule(workspace: Workspace, user: str, session: str) -> None:
    """Roll the session's summary once a message that it lacks has left the buffer."""
    with workspace.read(user) as reading:
        view, scope = reading.view, (SESSION, session)
        ids, size = view.sessions.get(session, []), max(workspace.policy.buffer_size, 2)
        if len(ids) <= size or ids[-size - 1] in view.summarized[SESSION]:
            return

    def job() -> list[str]:
        return roll(workspace, user, scope, ids, workspace.llm)[1]

    if workspace.llm is None:
        job()
    else:
        workspace.background.submit(user, scope, job)


def archive(workspace: Workspace, user: str, session: str | None) -> Archived:
    """Bring the summaries of a session, or of every open one, and of their days up to date."""
    checks.optional_name(session, "session")
    return archive_where(workspace, user, lambda name: session in (None, name))


def archive_where(workspace: Workspace, user: str, wanted: Callable[[str | None], bool]) -> Archived:
    """The wanted sessions in one go, so that they share one limit on what is asked of the LLM."""
    workspace.background.wait(user)
    with workspace.read(user) as reading:
        due = _open(reading.view, wanted)
    order = sorted(due, key=lambda scope: str(due[scope][-1].at), reverse=True)
    summaries: list[Record] = []
    notices: list[str] = []
    for place, scope in enumerate(order):
        asks = place < _WRITTEN and not notices  # after one failure, the rest need not wait for theirs
        summary, said = roll(workspace, user, scope, [m.id for m in due[scope]], workspace.llm if asks else None)
        summaries += [summary] if summary and summary.text else []
        notices += said
    return Archived(summaries=summaries, notices=(*workspace.background.notices(user), *notices))


def _open(view: View, wanted: Callable[[str | None], bool]) -> dict[Scope, list[Record]]:
    due: dict[Scope, list[Record]] = {}
    for name in filter(wanted, view.sessions):
        for id in view.sessions[name]:
            if name is not None and id not in view.summarized[SESSION]:
                due.setdefault((SESSION, name), []).append(view[id])
            if id not in view.summarized[DAY]:
                due.setdefault((DAY, day_of(view[id])), []).append(view[id])
    return due


def roll(
    workspace: Workspace, user: str, scope: Scope, ids: Sequence[str], llm: LLM | None
) -> tuple[Record | None, list[str]]:
    """Add to a summary those of these messages that it lacks."""
    role, name = scope
    with workspace.read(user) as reading:
        view = reading.view
        epoch, previous = view.state.epoch, view.summaries.get(scope)
        messages = [message for id in ids if id not in view.summarized[role] and (message := view.index.get(id))]
    if not messages:
        return None, []
    written = summarize(messages, previous=previous.text if previous else "", llm=llm)
    sources = [previous, *messages] if previous else messages
    at = max(source.at for source in sources if source.at)
    summary = Record(
        id=new_id(),
        text=checks.text(written.text, "A summary"),
        kind="summary",
        role=role,
        tags=(role,),
        session=name if role == SESSION else None,
        at=at,
        sources=tuple(source.id for source in sources),
        until=None if written.text else at,  # an empty one only marks its messages as done
    )
    vectors = embed(workspace.encoder, [summary])[0]
    with workspace.edit(user) as edit:
        view = edit.view
        latest = view.summaries.get(scope)
        if view.state.epoch != epoch or (latest and latest.id) != (previous and previous.id):
            return None, []  # something was erased meanwhile, or another writer was quicker
        if previous:
            edit.change(replace(view[previous.id], until=at))
        edit.tables.insert([(Stored(summary), vectors, None)])
    return summary, list(written.notices)
