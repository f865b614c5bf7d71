"""Which of a request's turns are new. Clients send no ids, so the stored messages themselves are the record."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jepa_memory.memory import Memory
from jepa_memory.messages import read_messages
from jepa_memory.records import Record
from jepa_memory.store.digests import digest

_PREFIX = "proxy-"  # of the sessions that no client named

Key = tuple[str | None, str]  # a turn's role and text


@dataclass(frozen=True)
class Transcript:
    """What the user and the assistant said. System prompts and tool traffic are the client's own business."""

    turns: list[Record]
    ends_with_user: bool  # not so when the request brings a tool's result

    @classmethod
    def of(cls, messages: Sequence[Mapping[str, Any]]) -> "Transcript":
        turns = _spoken(messages)
        roles = [message.get("role") for message in messages if message.get("role") not in ("system", "developer")]
        return cls(turns, roles[-1:] == [turn.role for turn in turns[-1:]] == ["user"])

    @property
    def asked(self) -> list[str]:
        return [turn.text for turn in self.turns if turn.role == "user"]


def store(memory: Memory, transcript: Transcript, reply: str, *, user: str, session: str | None) -> list[str]:
    """Store the turns that the session lacks, and the reply. Returns notices."""
    if not (turns := transcript.turns):
        return []
    everything = memory.list(user=user, kind="message", session=session)
    session = session or _session(turns, everything, user)
    stored = [_key(message) for message in everything if message.session == session]
    # By count and not by position, as clients drop, edit and branch their histories.
    spare = Counter(stored)
    new = [turn for turn in turns if not _take(spare, turn)]
    if transcript.ends_with_user and turns[-1] not in new and not _is_repeat(turns, stored, everything):
        new.append(turns[-1])
    notices: list[str] = []
    if new:
        # An erased turn looks new here. `observe` knows it by its session, and leaves it out.
        observed = memory.observe([_message(turn) for turn in new], user=user, session=session)
        notices += observed.notices
        if new[-1] is turns[-1]:
            if observed.messages[-1].text != turns[-1].text:
                return notices  # the reply to an erased turn would tell it again
            spare.clear()
    for answer in _spoken([{"role": "assistant", "content": reply}]):
        if not _take(spare, answer):
            notices += memory.observe(_message(answer), user=user, session=session).notices
    return notices


def _session(turns: Sequence[Record], everything: Sequence[Record], user: str) -> str:
    """Named for its first turn. Once the client has dropped that one, it is known by the replies that it holds."""
    opening = _PREFIX + digest(user, next((turn for turn in turns if turn.role == "user"), turns[0]).text)[:12]
    sent = set(map(_key, turns))
    shared: dict[str, set[Key]] = {opening: set()}
    for message in reversed(everything):
        if _key(message) in sent and message.session and message.session.startswith(_PREFIX):
            shared.setdefault(message.session, set()).add(_key(message))
    answered = [name for name, keys in shared.items() if any(role == "assistant" for role, _ in keys)]
    return max([opening, *answered], key=lambda name: len(shared[name]))


def _is_repeat(turns: Sequence[Record], stored: list[Key], everything: Sequence[Record]) -> bool:
    """Whether a last turn that the session holds is a retry, or the user saying the same thing once more."""
    last = _key(turns[-1])
    if len(turns) > 1 and (before := _key(turns[-2])) in stored:
        return last in stored[stored.index(before) + 1 :]
    return last == next((_key(message) for message in reversed(everything) if message.role == "user"), None)


def _spoken(messages: Sequence[Mapping[str, Any]]) -> list[Record]:
    bare = [
        {key: message.get(key) for key in ("role", "content", "name")}
        if message.get("role") in ("user", "assistant")
        else {"role": "system", "content": None}  # keeps its place, so that an error names the right message
        for message in messages
    ]
    return [turn for turn in read_messages(bare, None) if turn.text]


def _take(spare: Counter[Key], turn: Record) -> bool:
    spare[_key(turn)] -= 1
    return spare[_key(turn)] >= 0


def _key(turn: Record) -> Key:
    return turn.role, turn.text


def _message(turn: Record) -> dict[str, Any]:
    return {"role": turn.role, "content": turn.text, "name": turn.speaker}
