"""Storing a conversation's messages, and the facts that they state."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from types import MappingProxyType

from jepa_memory import checks
from jepa_memory.extraction import Extractor
from jepa_memory.messages import Message, read_messages
from jepa_memory.records import SESSION, Record
from jepa_memory.remember import compression, screening, summaries
from jepa_memory.remember.drafts import Drafts, Vectors, draft_facts
from jepa_memory.remember.keeping import Keeper
from jepa_memory.remember.reconcile import Draft
from jepa_memory.store import Stored
from jepa_memory.store.digests import erased_digests, stored_digest
from jepa_memory.text.redaction import ERASED
from jepa_memory.text.secrets import mask_answer
from jepa_memory.workspace.users import Edit, Users
from jepa_memory.workspace.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Observed:
    """What `observe` stored, and how the facts changed."""

    messages: list[Record]  # one for each message given, in order
    facts: list[Record] = field(default_factory=list)  # the new ones
    reinforced: list[Record] = field(default_factory=list)  # known facts that were said again
    superseded: list[Record] = field(default_factory=list)  # those that no longer hold
    forgotten: list[Record] = field(default_factory=list)  # those that the user asked to forget; `forget` erases them
    notices: tuple[str, ...] = ()
    added: int = 0  # how many of the messages were new


def observe(
    workspace: Workspace, messages: Message | Iterable[Message], user: str, session: str | None, extract: bool
) -> Observed:
    extractor = workspace.extractor if checks.flag(extract, "extract") else None
    given = read_messages(messages, checks.optional_name(session, "session"))
    seen = keep_messages(workspace.users, extractor, given, user)
    notices = workspace.background.notices(user)
    if extract and seen.added:
        schedule(workspace, user, session, seen)
    return replace(seen, notices=(*seen.notices, *notices))


def keep_messages(
    users: Users,
    extractor: Extractor | None,
    given: Sequence[Record],
    user: str,
    *,
    digests: Mapping[str, str] = MappingProxyType({}),
    facts_later: bool = False,
    epoch: str | None = None,
) -> Observed:
    """The steps that a message goes through. The slow ones come first, so that they keep no other writer waiting.

    An LLM is asked only once the messages are stored, so that an erasure in the meantime finds them.
    `digests` holds, by provisional id, a further digest by which a message is known from now on.
    With `facts_later`, the caller will call `extract_later`. With `epoch`, an erasure since then keeps all of them out.
    """
    now, vectors = users.now(), Vectors()
    with users.store.reading(checks.name(user, "user")) as tables:
        before = screening.messages_before(tables, given)
        asked = screening.questions(given, before)
        given = [
            replace(each, text=mask_answer(each.text, asked[each.id])) if asked.get(each.id) else each for each in given
        ]
        known = screening.known_messages(tables, given, now, digests)
    fresh = [replace(each, at=each.at or now) for each in given if each.id not in known]

    drafts = draft_facts(users, extractor.without_llm(), user, fresh, asked, vectors) if extractor else Drafts()
    deferred = facts_later or bool(extractor and extractor.llm)
    facts = [draft for draft in drafts.facts if not deferred or _source(draft) in drafts.private]
    keeper = Keeper(users, extractor, user, facts) if extractor else None
    erased = {id for id, each in known.items() if (each.role, each.text) == ("user", ERASED)}
    replies = screening.replies_to_hidden(given, before, drafts.private | erased)
    kept = [
        replace(each, text=ERASED) if each.id in drafts.private else each for each in fresh if each.id not in replies
    ]
    vectors.add(users.encoder, kept)

    with users.edit(user) as edit:
        known |= screening.known_messages(edit.tables, given, now, digests)  # another writer may have had them too
        overtaken = epoch is not None and epoch != edit.tables.epoch()
        kept = [each for each in kept if each.id not in known and not overtaken]
        hidden = [each for each in fresh if each.id not in known and (overtaken or each.id in drafts.private | replies)]
        edit.tables.insert([(Stored(each), vectors[each.document], stored_digest(user, each)) for each in kept])
        edit.tables.add_tombstones((digest, known[id].id if id in known else id) for id, digest in digests.items())
        edit.tables.add_tombstones((digest, each.id) for each in hidden for digest in erased_digests(user, each))
        seen = _keep(edit, keeper, [draft for draft in facts if _source(draft) not in known], now)

    notices = [*([] if deferred else drafts.notices), *edit.notices, *_left_out(given, known, drafts.private)]
    if extractor and deferred and not facts_later:
        seen = extract_later(users, extractor, kept, user)
    known |= {each.id: replace(screening.dated(each, now), text=ERASED) for each in hidden}
    return replace(
        seen,
        messages=[known.get(each.id) or screening.dated(each, now) for each in given],
        notices=tuple(dict.fromkeys([*notices, *seen.notices])),
        added=len(kept),
    )


def extract_later(users: Users, extractor: Extractor, messages: Sequence[Record], user: str) -> Observed:
    """The rest of `observe`, for messages that are stored and have given no facts yet."""
    while True:
        with users.store.reading(user) as tables:
            epoch, stored = tables.epoch(), [(each, tables.record(each.id)) for each in messages]
            due = [replace(each, text=row.record.text) for each, row in stored if row and row.record.text != ERASED]
            asked = screening.questions(due, screening.messages_before(tables, due))
        drafts = draft_facts(users, extractor, user, due, asked, Vectors())
        keeper = Keeper(users, extractor, user, drafts.facts)
        if not drafts.facts:
            return Observed(messages=[], notices=tuple(drafts.notices))
        with users.edit(user) as edit:
            if edit.tables.epoch() != epoch:
                continue  # something was erased meanwhile, so read what is left
            done = {each.id for each in due if each.id in edit.state.stated}  # another process may have been quicker
            seen = _keep(edit, keeper, [draft for draft in drafts.facts if _source(draft) not in done], users.now())
        return replace(seen, notices=(*drafts.notices, *edit.notices))


def left_waiting(users: Users, user: str) -> list[Record]:
    """The last message of each open session, where it is the user's and has given no fact."""
    with users.read(user) as state:
        last = [state[ids[-1]] for ids in state.sessions.values() if ids[-1] not in state.summarized[SESSION]]
        return [message for message in last if message.role == "user" and message.id not in state.stated]


def _source(draft: Draft) -> str:
    return draft.stored.record.sources[0]


def _left_out(given: Sequence[Record], known: Mapping[str, Record], private: set[str]) -> Iterator[str]:
    if any(ERASED in known[each.id].text and known[each.id].text != each.text for each in given if each.id in known):
        yield "A message that was erased came again, and was not stored."
    if private:
        yield "A message asked not to be remembered, so it and its reply are not stored."


def _keep(edit: Edit, keeper: Keeper | None, drafts: Sequence[Draft], now: datetime) -> Observed:
    if not (keeper and drafts):
        return Observed(messages=[])
    edit.expire(now)
    for draft in drafts:
        keeper.take(edit, draft)
    state, changes = edit.state, (keeper.new, keeper.reinforced, keeper.superseded, keeper.forgotten)
    facts, reinforced, superseded, forgotten = ([state[id] for id in dict.fromkeys(ids)] for ids in changes)
    return Observed(messages=[], facts=facts, reinforced=reinforced, superseded=superseded, forgotten=forgotten)


def schedule(workspace: Workspace, user: str, session: str | None, seen: Observed) -> None:
    """Start the summary and the compression that may now be due."""
    if session is not None:
        summaries.schedule(workspace, user, session)
    if seen.facts:
        compression.schedule(workspace, user)
