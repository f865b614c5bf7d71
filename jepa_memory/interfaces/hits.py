"""Chooses the hits that the command line, the dashboard and the tools show."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from jepa_memory.records import Hit, Record
from jepa_memory.text.redaction import topic_words
from jepa_memory.text.sentences import sentences
from jepa_memory.text.words import words

if TYPE_CHECKING:
    from jepa_memory.assistant import Turn

_ANSWERS = 5
_REMAINDER = 3  # content words by which a message says more than its facts


def day(record: Record) -> str:
    return record.at.date().isoformat() if record.at else ""


def without_repeats(hits: Sequence[Hit]) -> list[Hit]:
    """Drops the messages that a listed fact or a better message says too. A fact takes its message's rank."""
    facts = [hit for hit in hits if hit.kind == "fact"]
    kept: dict[object, Hit] = {}
    for hit in hits:
        own = [fact for fact in facts if hit.id in fact.sources or _wording(fact) == _wording(hit)]
        if hit.kind != "message":
            kept.setdefault(hit.id, hit)
        elif own and not _adds_to(hit, own):
            kept.setdefault(own[0].id, replace(own[0], score=hit.score))
        else:
            kept.setdefault(_wording(hit), hit)
    return list(kept.values())


def _wording(hit: Hit) -> tuple[str, str, str | None, str]:
    return hit.scope, hit.role or "user", hit.speaker, hit.text.rstrip(".!").casefold()


def _adds_to(message: Hit, facts: Sequence[Hit]) -> bool:
    """Whether a message may have been found for something that its facts leave out."""
    rest = topic_words(message.text).difference(*(topic_words(fact.text) for fact in facts))
    by_own_words = "keywords" in message.signals and not any("keywords" in fact.signals for fact in facts)
    return len(rest) >= (1 if by_own_words else _REMAINDER) and all(message.score > fact.score for fact in facts)


def answers(turn: "Turn") -> list[Hit]:
    """The memories to show in place of a reply, without bare questions and earlier copies of the message."""
    return [
        hit
        for hit in without_repeats(turn.found)
        if not _is_question(hit.text) and (hit.kind == "fact" or words(hit.text) != words(turn.text))
    ][:_ANSWERS]


def _is_question(text: str) -> bool:
    return all(sentence.endswith(("?", "？")) for sentence in sentences(text))
