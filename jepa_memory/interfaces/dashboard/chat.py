"""The chat. Its transcript is read from the store, so it shows nothing that has been erased."""

from contextlib import suppress
from dataclasses import dataclass, field

import streamlit as st

from jepa_memory.assistant import Assistant
from jepa_memory.errors import NotFoundError
from jepa_memory.interfaces.dashboard import display, erasing
from jepa_memory.interfaces.dashboard.state import Chosen
from jepa_memory.interfaces.hits import answers, without_repeats
from jepa_memory.records import Record
from jepa_memory.terminal import counted
from jepa_memory.text.redaction import ERASED


@dataclass(frozen=True, kw_only=True)
class _Trace:
    """What one turn did, as ids."""

    recalled: list[str]
    changes: list[tuple[str, str]]  # an id, and what happened to it
    forgotten: list[str]
    notices: list[str]
    answered: bool


@dataclass
class _Conversation:
    assistant: Assistant
    traces: dict[str, _Trace] = field(default_factory=dict)  # by the id of the turn's last message
    latest: tuple[str, str] | None = None  # that id and the reply, from a turn's end until the page is next drawn


def draw(chosen: Chosen) -> None:
    key = f"conversation {chosen.user}"
    if key not in st.session_state:
        st.session_state[key] = _Conversation(Assistant(memory=chosen.memory, user=chosen.user))
        st.session_state[key].assistant.recover()
    conversation = st.session_state[key]
    conversation.assistant.memory = chosen.memory  # the checkpoint may have changed
    display.heading("Chat", "Each turn recalls, replies, and stores the facts that you state.")
    display.muted(f"You are chatting as {chosen.user}.")
    if chosen.memory.llm is None:
        display.notice(
            "No LLM is set up, so each reply lists what it stores and recalls. For one, restart with "
            "OPENROUTER_API_KEY, or with JEPA_MEMORY_LLM_BASE_URL and JEPA_MEMORY_LLM_MODEL."
        )
    messages = chosen.memory.list(user=chosen.user, kind="message", session=conversation.assistant.session)
    query = ""
    for message in messages:
        query = message.text if message.role == "user" else query
        with st.chat_message("user" if message.role == "user" else "assistant", avatar=_avatar(message.role)):
            display.plain("(This message is not stored.)" if message.text == ERASED else message.text)
        if trace := conversation.traces.get(message.id):
            _show_trace(chosen, trace, query)
    _show_unstored(chosen, conversation, {message.id for message in messages})
    erasing.confirm(chosen, "chat")
    if text := (st.chat_input("Tell it something about yourself, or ask") or "").strip():
        _take_turn(conversation, text)
        st.rerun()
    if messages and st.button("Archive and start afresh", icon=":material/archive:", type="tertiary"):
        archived = conversation.assistant.archive()
        del st.session_state[key]
        display.announce("Archived. The summary is on the Profile page.", archived.notices)


def _take_turn(conversation: _Conversation, text: str) -> None:
    assistant = conversation.assistant
    erasing.cancel()
    turn = assistant.begin(text)
    try:
        with st.chat_message("user", avatar=_avatar("user")):
            display.plain(text)
        if llm := assistant.memory.llm:
            with st.chat_message("assistant", avatar=_avatar("assistant")), st.empty():
                display.muted("Writing…")
                assistant.answer(turn, llm, lambda _: display.plain(turn.reply))
    finally:  # a click elsewhere stops the script, and must not lose the message
        seen = assistant.finish(turn)
        changed = {"stored": seen.facts, "confirmed": seen.reinforced, "replaced": seen.superseded}
        answered = bool(turn.reply) and not turn.failure
        recalled = without_repeats(turn.found) if answered else answers(turn)
        forgotten = [fact.id for fact in seen.forgotten]
        conversation.latest = seen.messages[-1].id, turn.reply
        conversation.traces[seen.messages[-1].id] = _Trace(
            recalled=[hit.id for hit in recalled if hit.id not in forgotten],
            changes=[(fact.id, what) for what, facts in changed.items() for fact in facts],
            forgotten=forgotten,
            notices=[*turn.context.notices, *([str(turn.failure)] if turn.failure else []), *seen.notices],
            answered=answered,
        )


def _show_unstored(chosen: Chosen, conversation: _Conversation, stored: set[str]) -> None:
    """Show once the end of a turn that the transcript lacks, such as one that was off the record."""
    latest, conversation.latest = conversation.latest, None
    if latest is None or latest[0] in stored:
        return
    id, reply = latest
    if reply:
        with st.chat_message("assistant", avatar=_avatar("assistant")):
            display.plain(reply)
    _show_trace(chosen, conversation.traces.pop(id), "")


def _show_trace(chosen: Chosen, trace: _Trace, query: str) -> None:
    for notice in trace.notices:
        display.notice(notice, "warning")
    if trace.answered:
        recalled = counted(len(trace.recalled), "memory", "memories")
        with st.expander(f"Recalled {recalled}, and noted {counted(len(trace.changes), 'change')}"):
            _show_records(chosen, trace, query)
    elif trace.changes or trace.recalled or not trace.forgotten:
        with st.chat_message("assistant", avatar=_avatar("assistant")):
            if not (trace.changes or trace.recalled):
                display.plain("Nothing recalled.")
            _show_records(chosen, trace, query)
    for id in trace.forgotten:
        with suppress(NotFoundError):  # erased since
            _show_forgotten(chosen, chosen.memory.get(id, user=chosen.user))


def _show_forgotten(chosen: Chosen, fact: Record) -> None:
    with st.container(border=True):
        display.record(fact, badges=["forgotten"])
        st.caption("It is retired, and stays in the store until you erase it.")
        erasing.offer(chosen, "chat", fact)


def _show_records(chosen: Chosen, trace: _Trace, query: str) -> None:
    for id, what in trace.changes:
        with suppress(NotFoundError):  # erased since
            display.record(chosen.memory.get(id, user=chosen.user), badges=[what], query=query)
    if trace.recalled:
        st.markdown("**From memory**")
    for id in trace.recalled:
        with suppress(NotFoundError):
            display.record(chosen.memory.get(id, user=chosen.user), query=query)


def _avatar(role: str | None) -> str:
    return ":material/person:" if role == "user" else ":material/neurology:"
