"""What the chat does alike on a terminal and in the dashboard."""

from collections.abc import Sequence

from jepa_memory.assistant import Assistant, Turn
from jepa_memory.conversation.text import sentences, words
from jepa_memory.pipeline.summaries import Archived
from jepa_memory.records import Hit

_ANSWERS = 5
_CHAT = "chat-"  # how an `Assistant` names its sessions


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


def archive_chats(assistant: Assistant) -> Archived:
    """Summarise the chats that were left open, and no other session: an import can bring thousands."""
    memory, user = assistant.memory, assistant.user
    sessions = dict.fromkeys(message.session or "" for message in memory.list(user=user, kind="message"))
    archived = [memory.archive(user=user, session=session) for session in sessions if session.startswith(_CHAT)]
    return Archived(
        summaries=[summary for each in archived for summary in each.summaries],
        notices=tuple(dict.fromkeys(notice for each in archived for notice in each.notices)),
    )
