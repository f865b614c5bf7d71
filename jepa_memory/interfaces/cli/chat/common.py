"""What the chat does alike on a terminal and in the dashboard."""

from collections.abc import Sequence

from jepa_memory.assistant import Turn
from jepa_memory.records import Hit
from jepa_memory.text.sentences import sentences, words

_ANSWERS = 5


def without_sources(hits: Sequence[Hit]) -> list[Hit]:
    """A fact stands for the message that stated it, so that a short list does not say one thing twice."""
    told = {source for hit in hits if hit.kind == "fact" for source in hit.sources}
    return [hit for hit in hits if hit.id not in told]


def answers(turn: Turn) -> list[Hit]:
    """The memories that stand in for a reply. A bare question is none, and nor is an earlier copy of the message."""
    return [
        hit
        for hit in without_sources(turn.found)
        if not _is_question(hit.text) and (hit.kind == "fact" or words(hit.text) != words(turn.text))
    ][:_ANSWERS]


def _is_question(text: str) -> bool:
    return all(sentence.endswith(("?", "？")) for sentence in sentences(text))
