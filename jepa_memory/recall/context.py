"""Gathering the layers of a prompt."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from jepa_memory import checks
from jepa_memory.extraction.kinds import INSTRUCTION
from jepa_memory.messages import Message, mask_query, read_history, spoken, user_turns
from jepa_memory.prompt import Context, ContextPolicy, Layers, pack
from jepa_memory.prompt.profile import SPEAKERS
from jepa_memory.recall import search
from jepa_memory.recall.outdated import corrected, without_outdated_lines
from jepa_memory.recall.selection import recall
from jepa_memory.records import DAY, SESSION, Hit, Record, Where, matches
from jepa_memory.retrieval import RETRIEVERS, Checkpoint, Query, is_impersonal, predicted
from jepa_memory.store.digests import as_logged, id_digest
from jepa_memory.workspace.external import MIRRORED, attempt, comparable
from jepa_memory.workspace.state import UserState
from jepa_memory.workspace.users import Users
from jepa_memory.workspace.workspace import Workspace

_EXTERNAL_HITS = 5
_PROFILE_VALUES = 3  # of each list but the allergies
_ALWAYS_SHOWN = ("name", "nickname")
_MOST_STANDING = 500  # more than any budget holds


def context(
    workspace: Workspace,
    text: str,
    user: str,
    session: str | None,
    max_tokens: int,
    history: Iterable[Message | str] | None,
    retriever: str,
    where: Where | None,
    *,
    log: bool = True,
) -> Context:
    """Recall for a query, gather the other layers and pack them. `log=False` keeps it out of the retrieval log."""
    checks.optional_name(session, "session")
    max_tokens = checks.count(max_tokens, "max_tokens")
    retriever = checks.choice(retriever, "retriever", RETRIEVERS)
    where = checks.where(where)
    earlier = read_history(history)
    policy, now = workspace.policy, workspace.now()

    query = Query.encode(workspace.encoder, search.read_query(text, earlier), now=now)
    with workspace.users.read_for(user, as_logged(query.text)) as reading:
        state, version = reading.state, reading.state.version
        buffer = _buffer(state, session, where, policy, now)
        query = replace(query, text=mask_query(query.text, buffer))
        turns = _earlier_turns(buffer, query.text) if history is None else user_turns(earlier)
        query = search.with_history(query, turns, state, workspace.encoder)
        impersonal = is_impersonal(query, reading.checkpoint, retriever)
        recalled = recall(reading, query, buffer, where, max_tokens, retriever, impersonal=impersonal)
        profile = state.profile(workspace.extractor.attributes, where)
        profile = _for_prompt(profile, needed=bool(recalled) and not impersonal)
        layers = replace(_layers(state, session, where, buffer, policy, now), recalled=recalled, profile=profile)
        fields = {each.id: _profile_fields(state, each) for each in (*buffer, *recalled, *layers.pinned)}
        fields |= {fact.id: _profile_fields(state, fact) for fact in state.profile_facts(where)}
        order = sorted((hit.id for hit in recalled if hit.kind == "message"), key=state.index.row)
    outside, notices = _external(workspace.users, user, query, where, reading.checkpoint, policy)
    layers = replace(layers, external=outside)
    packed = pack(layers, max_tokens=max_tokens, policy=policy, query=query.text, order=order, profile_fields=fields)
    if log and workspace.log:
        own = {hit.id for hit in recalled}
        found = [hit.id for hit in packed.hits if hit.id in own]
        held = [id for id in packed.held if id not in found]
        search.log(workspace, user, version, query, found, held)
    return replace(packed, notices=(*packed.notices, *notices))


def _layers(
    state: UserState, session: str | None, where: Where, buffer: list[Record], policy: ContextPolicy, now: datetime
) -> Layers:
    summaries = state.summaries_of(SESSION, session, where)
    standing = sorted(state.standing(where), key=lambda fact: state.index.row(fact.id), reverse=True)[:_MOST_STANDING]
    return Layers(
        instructions=[fact for fact in standing if state.kind_of(fact.id) == INSTRUCTION],
        pinned=[fact for fact in standing if state.kind_of(fact.id) != INSTRUCTION],
        buffer=[corrected(state, message) for message in buffer],
        session_summary="\n".join(without_outdated_lines(state, summary).text for summary in summaries),
        daily=[without_outdated_lines(state, day) for day in _recent_days(state, where, policy, now)],
    )


def _buffer(state: UserState, session: str | None, where: Where, policy: ContextPolicy, now: datetime) -> list[Record]:
    """Return the session's last messages that have not expired, oldest first."""
    ids = [] if session is None else state.sessions.get(session, [])
    messages = (state[id] for id in reversed(ids))
    eligible = (each for each in messages if spoken(each) and matches(each, where))
    last = list(islice(eligible, policy.buffer_size))
    return [message for message in reversed(last) if message.at and now - message.at <= policy.buffer_expiry]


def _earlier_turns(buffer: list[Record], text: str) -> list[str]:
    turns = [message.text for message in buffer if message.role == "user"]
    return turns[:-1] if turns[-1:] == [text] else turns  # it may have been observed before its context was asked for


def _for_prompt(profile: dict[str, Any], *, needed: bool) -> dict[str, Any]:
    """Trim a profile to the newest values of each field. Unless it is `needed`, only the user's names are kept."""
    shown = {name: values for name, values in profile.items() if needed or name in _ALWAYS_SHOWN}
    for name, values in shown.items():
        if name == SPEAKERS:
            shown[name] = {speaker: _for_prompt(own, needed=needed) for speaker, own in values.items()}
        elif isinstance(values, list) and name != "allergies":
            shown[name] = values[-_PROFILE_VALUES:]
    return shown


def _profile_fields(state: UserState, record: Record) -> list[tuple[str, str]]:
    """Return the profile fields that a fact or a message states."""
    facts = state.stated.get(record.id, [record.id])
    return [field for id in facts if id in state.attributes for field in state.attributes[id].fields]


def _recent_days(state: UserState, where: Where, policy: ContextPolicy, now: datetime) -> list[Record]:
    """Return the daily summaries of today and the days before it, for at most `policy.days` days."""
    if not policy.days:
        return []
    days = [(now - timedelta(days=ago)).date().isoformat() for ago in range(policy.days + 1)]
    by_day = filter(None, (state.summaries_of(DAY, day, where) for day in days))
    return [summary for summaries in islice(by_day, policy.days) for summary in summaries]


def _external(
    users: Users, user: str, query: Query, where: Where, checkpoint: Checkpoint | None, policy: ContextPolicy
) -> tuple[list[Hit], list[str]]:
    """Search the external tier, and return its hits and any notices.

    Copies of our own records are left out: those are ranked locally, where it is known which are current.
    """
    if not users.external or not policy.weights["external"]:
        return [], []
    found: list[Hit] = []
    vector = comparable(users.external, users.encoder.spec, predicted(query, checkpoint))
    notices = attempt(
        users.external,
        "only local memories were recalled",
        lambda tier: found.extend(tier.search(query.text, vector, user=user, k=4 * _EXTERNAL_HITS)),
    )
    with users.store.reading(user) as tables:
        erased = [hit.id for hit in found if tables.tombstone(id_digest(hit.id))]
        others = (hit for hit in found if MIRRORED not in hit.signals)  # even if their user was erased in an outage
        foreign = [hit for hit in others if hit.id not in erased and tables.record(hit.id) is None]
    if erased:  # it was down when they were erased
        notices += attempt(users.external, "it still holds erased facts", lambda tier: tier.delete(erased, user=user))
    return [hit for hit in foreign if matches(hit, where)][:_EXTERNAL_HITS], notices
