"""Erasing a record or its session, after a confirmation that shows what would go."""

from dataclasses import dataclass

import streamlit as st

from jepa_memory.errors import NotFoundError
from jepa_memory.interfaces.dashboard import display
from jepa_memory.interfaces.dashboard.state import Chosen
from jepa_memory.records import Record
from jepa_memory.remember.erase import Erasure
from jepa_memory.terminal import counted

_KEY = "erasing"
_LISTED = 50  # entries under each heading


@dataclass
class _Request:
    user: str
    page: str
    id: str
    session: str | None  # if the record's whole session is to go
    shown: object = None  # what the confirmation last listed


def offer(chosen: Chosen, page: str, record: Record) -> None:
    """Draw the buttons that lead to `confirm`."""
    targets: dict[str, str | None] = {"Erase": None}
    if record.kind == "message" and record.session:
        targets["Erase its session"] = record.session
    with st.container(horizontal=True):
        for label, session in targets.items():
            request = _Request(chosen.user, page, record.id, session)
            st.button(label, key=f"{label}-{record.id}", icon=":material/delete:", on_click=_ask, args=[request])


def confirm(chosen: Chosen, page: str) -> bool:
    """Draw the confirmation, if one was asked for on this page and for this user. Whether it was drawn."""
    request: _Request | None = st.session_state.get(_KEY)
    if request is None or (request.user, request.page) != (chosen.user, page):
        cancel()
        return False
    memory, user, session = chosen.memory, chosen.user, request.session
    try:
        record = memory.get(request.id, user=user)
        erasure = memory.preview_forget(None if session else record.id, session=session, user=user)
    except NotFoundError:
        cancel()
        display.notice("That has been erased already.")
        return False
    listed = [each.id for each in erasure.records], erasure.passages, [each.id for each in erasure.restored]
    changed = request.shown not in (None, listed)
    request.shown = listed
    with st.container(border=True, key="confirmation"):
        st.subheader("Erase this session?" if session else f"Erase this {record.kind}?", anchor=False)
        if session:
            display.plain(f"The session “{session}” of {user}")
        else:
            display.record(record, notes=[f"of {user}"])
        with st.container(key="pane-erasure"):
            _consequences(erasure, None if session else record.id)
        if changed:
            display.notice("The memories have changed, and so has this list. Check it again.", "warning")
        with st.container(horizontal=True):
            confirmed = st.button("Erase for good", type="primary")
            st.button("Cancel", on_click=cancel)
    if confirmed and not changed:
        _erase(chosen, request)
    return True


def cancel() -> None:
    st.session_state.pop(_KEY, None)


def _ask(request: _Request) -> None:
    st.session_state[_KEY] = request


def _consequences(erasure: Erasure, named: str | None) -> None:
    others = [record for record in erasure.records if record.id != named]
    passages = [passage for cuts in erasure.passages.values() for passage in cuts]
    groups: dict[str, list[Record] | list[str]] = {
        "Erased with it": others,
        "Cut from messages that stay": passages,
        "Current again": erasure.restored,
    }
    groups = {title: entries for title, entries in groups.items() if entries}
    if not groups:
        st.caption("No other memory changes.")
    if len(groups) > 1:  # the later lists may be scrolled out of view
        st.caption(" ".join(f"{title}: {len(entries)}." for title, entries in groups.items()))
    for title, entries in groups.items():
        st.markdown(f"**{title}** ({len(entries)})")
        for entry in entries[:_LISTED]:
            if isinstance(entry, str):
                display.plain(f"“{display.shortened(entry, display.BRIEF)}”")
            else:
                display.record(entry, badges=[entry.kind])
        if len(entries) > _LISTED:
            st.caption(f"And {len(entries) - _LISTED} more.")
    if any(record.kind == "summary" for record in others):
        st.caption("Summaries of what stays are written again.")


def _erase(chosen: Chosen, request: _Request) -> None:
    memory, user = chosen.memory, chosen.user
    if request.session:
        erased = memory.forget_session(request.session, user=user)
    else:
        erased = memory.forget(request.id, user=user)
    cancel()
    restored = [f"Current again: {memory.get(id, user=user).text}" for id in erased.restored]
    records, messages = counted(len(erased.ids), "record"), counted(len(erased.redacted), "message")
    display.announce(f"Erased {records}, and redacted {messages}.", erased.notices, restored)
