"""Finding memories, and opening one."""

import math
from collections.abc import Sequence
from contextlib import suppress

import streamlit as st

from jepa_memory.errors import NotFoundError
from jepa_memory.interfaces.dashboard import display, editing, erasing, inspection, reasons
from jepa_memory.interfaces.dashboard.state import Chosen
from jepa_memory.recall.browse import Filter
from jepa_memory.records import Kind, Record, new_id
from jepa_memory.terminal import counted

_PAGE = 8
_LINKED = 10  # sources or versions shown
_AROUND = 3  # turns shown on each side of a message


def draw(chosen: Chosen) -> None:
    display.heading("Memories", "Open one to see where it came from, correct it, or erase it.")
    counts = inspection.counts(chosen.users, chosen.user)
    query, wanted = _ask(chosen, counts)
    records = _find(chosen, query, wanted)
    listing, details = st.columns(2, gap="medium")
    with listing:
        with editing.refusals():
            if added := editing.add(chosen):
                _announce(added, unfilter=True)
        with st.container():
            display.other_kinds(counts, wanted.kinds[0])
            _retired_hint(chosen, query, wanted)
            opened = _list(records, query, repr((chosen.user, query, wanted)))
        _erase_user(chosen)
    with details:
        if not erasing.confirm(chosen, "memories") and opened:
            with st.container(border=True):
                with st.container(key=f"pane-detail-{opened.id}"):
                    _details(chosen, opened)
                erasing.offer(chosen, "memories", opened)


def _ask(chosen: Chosen, counts: dict[Kind, int]) -> tuple[str, Filter]:
    search_key, kind_key, category_key = (f"memories {box} {chosen.user}" for box in ("search", "kind", "category"))
    if st.session_state.pop("unfilter", False):
        st.session_state.update({search_key: "", kind_key: "Facts", category_key: None})
    with st.container(horizontal=True, vertical_alignment="center"):
        query = st.text_input(
            "Search", key=search_key, placeholder="Search", icon=":material/search:", label_visibility="collapsed"
        )
        kind = display.choose_kind(counts, kind_key)
        place = st.container(width=190)
        retired = st.toggle("Retired too", help="Facts that were replaced or have expired.")
    records = chosen.memory.list(user=chosen.user, kind=kind, retired=retired)
    categories = sorted({record.category for record in records if record.category})
    category = place.selectbox(
        "Category",
        categories,
        None,
        key=category_key,
        placeholder="Any category",
        label_visibility="collapsed",
        disabled=not categories,
    )
    return query.strip(), Filter(kinds=(kind,), category=category, retired=retired)


def _find(chosen: Chosen, query: str, wanted: Filter) -> Sequence[Record]:
    """Without a query, the newest first. With one, the best matches, then the rest that contain it as typed."""
    records = chosen.memory.list(user=chosen.user, kind=wanted.kinds, category=wanted.category, retired=wanted.retired)
    if not query:
        return records[::-1]
    typed = query.casefold()
    containing = {record.id: record for record in reversed(records) if _contains(record, typed)}
    hits = inspection.nearest(chosen.users, query, chosen.user, wanted)
    ranked = [hit.id for hit in hits if hit.id in containing or reasons.matches(hit)]
    found = {record.id: record for record in (*hits, *records)}
    return [found[id] for id in dict.fromkeys([*ranked, *containing])]


def _contains(record: Record, typed: str) -> bool:
    """Whether its text holds the search as typed, or the search is one of the labels shown under it."""
    labels = (record.category, *record.tags, *record.metadata.values())
    named = typed.removeprefix("#") in (str(label).casefold() for label in labels if label is not None)
    return named or typed in record.document.casefold()


def _retired_hint(chosen: Chosen, query: str, wanted: Filter) -> None:
    """Say how many retired facts the list leaves out, so that none seems lost."""
    if wanted.retired or wanted.kinds != ("fact",):
        return
    facts = chosen.memory.list(user=chosen.user, category=wanted.category, retired=True)
    hidden = sum(fact.until is not None and _contains(fact, query.casefold()) for fact in facts)
    if hidden:
        display.muted(f"“Retired too” adds {counted(hidden, 'retired fact')}.")


def _list(records: Sequence[Record], query: str, view: str) -> Record | None:
    """Draw a page of the list, and return its open record. Another `view` starts at its first page and record."""
    state = st.session_state
    ids, saved = [record.id for record in records], state.pop("saved", None)
    if state.get("view") != view or saved in ids:
        first_page = ids.index(saved) // _PAGE + 1 if saved in ids else 1
        state.update(view=view, pager=f"pager-{new_id()}", first_page=first_page)  # a new key resets the widget
        _open(saved)
    if not records:
        display.notice(f"Nothing matches “{display.shortened(query, display.BRIEF)}”." if query else "Nothing here.")
        return None
    above, page, pages = st.container(), 1, math.ceil(len(records) / _PAGE)
    with st.container(horizontal=True, vertical_alignment="center"):
        total = counted(len(records), "match", "matches") if query else counted(len(records), "memory", "memories")
        st.caption(total, width="content")
        if pages > 1:
            start = min(state["first_page"], pages)
            page = st.pagination(
                pages, default=start, width="stretch", key=state["pager"], on_change=_open, args=(None,)
            )
    shown = records[(page - 1) * _PAGE : page * _PAGE]
    opened = next((record for record in shown if record.id == state.get("opened")), shown[0])
    cards = above.container(gap="xsmall", key=f"pane-list-{state['pager']}-{page}")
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


def _open(id: str | None) -> None:
    st.session_state["opened"] = id
    erasing.cancel()


def _announce(change: editing.Change, *, unfilter: bool) -> None:
    """Open the saved fact. `unfilter` clears the search and the category, which might hide it."""
    st.session_state.update(saved=change.fact.id, unfilter=unfilter)
    display.announce(change.done, results=change.effects)


def _details(chosen: Chosen, record: Record) -> None:
    if record.kind == "fact" and record.until is None:
        with editing.refusals():
            if edited := editing.edit(chosen, record):
                found_by = [(fact.text, fact.category, fact.tags) for fact in (record, edited.fact)]
                _announce(edited, unfilter=found_by[0] != found_by[1])
    else:
        display.record(record, whole=True)
    if record.metadata:
        st.markdown("**Metadata**")
        display.plain("\n".join(display.metadata(record)))
    if record.kind == "message":
        _conversation(chosen, record)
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


def _conversation(chosen: Chosen, message: Record) -> None:
    messages = chosen.memory.list(user=chosen.user, kind="message", session=message.session, retired=True)
    turns = [turn for turn in messages if turn.session == message.session]
    place = next((place for place, turn in enumerate(turns) if turn.id == message.id), None)
    if place is None or len(turns) == 1:
        return
    st.markdown(f"**In its conversation** &nbsp; :gray[turn {place + 1} of {len(turns)}]")
    if message.session:
        display.muted(f"Session: {message.session}")
    for turn in turns[max(place - _AROUND, 0) : place + _AROUND + 1]:
        display.record(turn, badges=["this message"] * (turn.id == message.id))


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
