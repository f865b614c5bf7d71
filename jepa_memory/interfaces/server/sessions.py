"""Which stored session a proxied request continues, and which of its turns are new there."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from jepa_memory.interfaces.server.transcript import Key, Transcript, key, take
from jepa_memory.records import Metadata, Record
from jepa_memory.store import Tables
from jepa_memory.store.digests import digest, session_digest

_PREFIX = "proxy-"  # of the sessions that no client named


def find_session(tables: Tables, transcript: Transcript, everything: Sequence[Record], metadata: Metadata) -> str:
    """Choose a session: a new one for an opening that is no retry, or else the one that holds most of the turns."""
    turns = [replace(turn, metadata=metadata) for turn in transcript.turns]
    first = next((turn for turn in turns if turn.role == "user"), turns[0])
    sessions = _proxied_sessions(everything)
    named = dict(_sessions_named_for(tables, first, turns, sessions))
    sent = set(map(key, turns))
    # A client that has dropped the first turn is known by the replies.
    answered = {name for name, keys in sessions.items() if any(role == "assistant" for role, _ in keys & sent)}
    if len(transcript.asked) == 1 and transcript.ends_with_user and not answered:
        free = next(name for name in named if name not in sessions or key(first) in named[name] - sessions[name])
        return _retried(first, everything) or free

    def fit(name: str) -> tuple[int, int]:
        stored = sessions.get(name, set())
        shared = (stored & sent) | named.get(name, set())
        unsent = sum(role == "user" for role, _ in stored - sent)
        return len(shared), -unsent

    return max((name for name in (*sessions, *named) if name in named or name in answered), key=fit)


def new_turns(transcript: Transcript, session: str, everything: Sequence[Record]) -> tuple[list[Record], Counter[Key]]:
    """The turns that the session lacks, and the stored ones that were not sent."""
    turns = transcript.turns
    stored = [key(message) for message in everything if message.session == session]
    # By count and not by position, as clients drop, edit and branch their histories.
    spare = Counter(stored)
    new = [turn for turn in turns if not take(spare, turn)]
    if transcript.ends_with_user and turns[-1] not in new and not _is_repeat(turns, stored, everything):
        new.append(turns[-1])
    return new, spare


def _proxied_sessions(everything: Sequence[Record]) -> dict[str, set[Key]]:
    """Map each proxy session to its turns, latest first. An opening greeting is left out: many chats have it."""
    first = {message.session: message.id for message in reversed(everything)}
    sessions: dict[str, set[Key]] = {}
    for message in reversed(everything):
        if message.session and message.session.startswith(_PREFIX):
            turns = sessions.setdefault(message.session, set())
            if message.role == "user" or message.id != first[message.session]:
                turns.add(key(message))
    return sessions


def _sessions_named_for(
    tables: Tables, first: Record, turns: Sequence[Record], sessions: Mapping[str, set[Key]]
) -> Iterator[tuple[str, set[Key]]]:
    """Yield the session names that derive from the first turn, up to an unused one, each with its erased turns."""
    stem = _PREFIX + digest(tables.owner, first.scope + first.text)[:12]
    erased = [turn for turn in turns if tables.was_erased(turn.text)]
    for number in count(1):
        name = stem if number == 1 else f"{stem}-{number}"
        placed = (replace(turn, session=name) for turn in erased)
        lost = {key(turn) for turn in placed if tables.tombstone(session_digest(tables.owner, turn))}
        yield name, lost
        if name not in sessions and key(first) not in lost:
            return


def _retried(opening: Record, everything: Sequence[Record]) -> str | None:
    """The session of the user's latest message, if that is this opening and the only one there."""
    asked = [message for message in everything if message.role == "user"]
    session = asked[-1].session if asked else None
    alone = [key(message) for message in asked if message.session == session] == [key(opening)]
    return session if alone and session and session.startswith(_PREFIX) else None


def _is_repeat(turns: Sequence[Record], stored: list[Key], everything: Sequence[Record]) -> bool:
    """Whether a last turn that the session holds is a retry: the user's latest words, at the same place."""
    last = key(turns[-1])
    latest = next((key(message) for message in reversed(everything) if message.role == "user"), None)
    if last != latest:
        return False
    if len(turns) > 1 and key(turns[-2]) in stored:
        return last in stored[stored.index(key(turns[-2])) + 1 :]
    return True
