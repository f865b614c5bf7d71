"""Browsing, editing and erasing memories."""

import math
from collections.abc import Sequence
from contextlib import suppress

import streamlit as st

from jepa_memory.errors import NotFoundError
from jepa_memory.interfaces.dashboard import display, erasing, inspection
from jepa_memory.interfaces.dashboard.state import Chosen
from jepa_memory.recall.browse import Filter
from jepa_memory.records import Record
from jepa_memory.terminal import counted

_PAGE = 8
_MATCHES = 40
_LINKED = 10  # sources or versions shown


def draw(chosen: Chosen) -> None:
    display.heading("Memories", "Open one to see where it came from, correct it, or erase it.")
    query, records = _find(chosen)
    listing, details = st.columns(2, gap="medium")
    with listing:
        opened = _list(records, query)
        _add(chosen)
        _erase_user(chosen)
    with details:
        if not erasing.confirm(chosen, "memories") and opened:
            with st.container(border=True):
                _details(chosen, opened)


def _find(chosen: Chosen) -> tuple[str, Sequence[Record]]:
    with st.container(horizontal=True, vertical_alignment="center"):
        query = st.text_input("Search", placeholder="Search", icon=":material/search:", label_visibility="collapsed")
        kind = display.choose_kind()
        place = st.container(width=190)
        retired = st.toggle("Retired too", help="Facts that were replaced or have expired.")
    records = chosen.memory.list(user=chosen.user, kind=kind, retired=retired)
    categories = sorted({record.category for record in records if record.category})
    category = place.selectbox("Category", categories, None, placeholder="Any category", label_visibility="collapsed")
    if query.strip():
        wanted = Filter(kinds=(kind,), category=category, retired=retired)
        return query, inspection.preview(chosen.users, query, chosen.user, wanted, k=_MATCHES).hits["full"]
    return query, [record for record in reversed(records) if category in (None, record.category)]


def _list(records: Sequence[Record], query: str) -> Record | None:
    if not records:
        display.notice("Nothing here.")
        return None
    cards, page = st.container(gap="xsmall"), 1
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(counted(len(records), "memory", "memories"))
        if (pages := math.ceil(len(records) / _PAGE)) > 1:
            page = st.pagination(pages)
    shown = records[(page - 1) * _PAGE : page * _PAGE]
    opened = next((record for record in records if record.id == st.session_state.get("opened")), shown[0])
    for record in shown:
        key = record.id
        with cards.container(border=True, horizontal=True, wrap=False, vertical_alignment="center", key=f"card-{key}"):
            display.record(record, badges=["pinned"] * record.pinned, query=query)
            st.button(
                "Open",
                key=f"open-{key}",
                type="primary" if record is opened else "secondary",
                on_click=_open,
                args=[key],
            )
    return opened


def _open(id: str) -> None:
    st.session_state["opened"] = id
    erasing.cancel()


def _details(chosen: Chosen, record: Record) -> None:
    if record.kind == "fact" and record.until is None:
        _edit(chosen, record)
    else:
        display.record(record, whole=True)
    if record.sources:
        st.markdown("**Sources**")
    for id in record.sources[-_LINKED:]:
        with suppress(NotFoundError):
            display.record(chosen.memory.get(id, user=chosen.user), query=record.text)
    if len(record.sources) > _LINKED:
        st.caption(f"These are the latest {_LINKED} of {len(record.sources)}.")
    if len(versions := chosen.memory.history(record.id, user=chosen.user)) > 1:
        st.markdown("**History**")
        for version in versions[-_LINKED:]:
            display.record(version, badges=[] if version.until else ["current"])
    erasing.offer(chosen, "memories", record)


def _edit(chosen: Chosen, fact: Record) -> None:
    with st.form(f"edit-{fact.id}", border=False):
        text = st.text_area("Fact", fact.text, height=80)
        left, right = st.columns(2)
        category = left.text_input("Category", fact.category or "").strip()
        tags = right.multiselect("Tags", fact.tags, fact.tags, accept_new_options=True, placeholder="Add a tag")
        left, right = st.columns(2, vertical_alignment="center")
        importance = left.slider("Importance", 0.0, 1.0, fact.importance, 0.01)
        pinned = right.checkbox("Pinned", fact.pinned, help="A pinned fact never fades.")
        if not st.form_submit_button("Save"):
            return
    saved = chosen.memory.update(
        fact.id,
        user=chosen.user,
        text=text,
        category=category or None,
        tags=tags,
        importance=None if importance == fact.importance else importance,  # setting it counts as a confirmation
        pinned=pinned,
    )
    _open(saved.id)
    display.announce("Saved." if saved.id == fact.id else "Saved. The earlier wording stays in its history.")


def _add(chosen: Chosen) -> None:
    with st.form("add", clear_on_submit=True, border=False), st.container(horizontal=True):
        text = st.text_input("New fact", placeholder="A new fact, in the user's words", label_visibility="collapsed")
        added = st.form_submit_button("Add")
    if added and text.strip():
        _open(chosen.memory.add(text, user=chosen.user).id)
        display.announce("Stored.")


def _erase_user(chosen: Chosen) -> None:
    if chosen.user not in chosen.memory.users():
        return
    with st.expander("Erase this user"), st.form(f"erase {chosen.user}", clear_on_submit=True, border=False):
        display.plain(f"This erases all that is stored of {chosen.user}, for good.")
        name = st.text_input("Type the user's name to confirm")
        if st.form_submit_button("Erase the user"):
            if name.strip() != chosen.user.strip():
                display.notice("That is not their name, so nothing was erased.", "warning")
                return
            erased = chosen.memory.forget_user(chosen.user)
            st.session_state.pop(f"conversation {chosen.user}", None)
            display.announce("Erased the user.", erased.notices)
