"""Adding and editing a fact, and telling what that did to the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import streamlit as st

from jepa_memory.errors import InputError
from jepa_memory.interfaces.dashboard import display
from jepa_memory.interfaces.dashboard.state import Chosen
from jepa_memory.records import Record

_CATCH_ALL = "misc"


@dataclass(frozen=True)
class Change:
    fact: Record  # the one that now says it
    done: str  # our own words only
    effects: list[str]


@contextmanager
def refusals() -> Iterator[None]:
    """Around a form: show above it why its input was refused, and draw the rest of the page."""
    with st.container(gap=None):
        place = st.container()
        try:
            yield
        except InputError as error:
            with place:
                display.notice(f"Not saved: {error}", "error")


def add(chosen: Chosen) -> Change | None:
    """Draw the form for a new fact, and store what it submits."""
    with st.form("add", clear_on_submit=True, border=False), st.container(horizontal=True):
        text = st.text_input("New fact", placeholder="A new fact, in the user's words", label_visibility="collapsed")
        added = st.form_submit_button("Add")
    if not (added and text.strip()):
        return None
    before = _facts(chosen)
    saved = chosen.memory.add(text, user=chosen.user)
    return Change(saved, "Known already." if saved.id in before else "Stored.", _effects(chosen, before, saved))


def edit(chosen: Chosen, fact: Record) -> Change | None:
    """Draw the form for a current fact, and save what it submits."""
    # The key holds the values, so that the fields show what is stored after each change.
    with st.form(f"edit-{fact.id}-{hash((fact.category, fact.tags, fact.importance, fact.pinned))}", border=False):
        text = st.text_area("Fact", fact.text, height=80)
        left, right = st.columns(2)
        category = left.text_input("Category", fact.category or "", placeholder=_CATCH_ALL).strip()
        tags = right.multiselect("Tags", fact.tags, fact.tags, accept_new_options=True, placeholder="Add a tag")
        left, right = st.columns(2, vertical_alignment="center")
        importance = left.slider("Importance", 0.0, 1.0, fact.importance, 0.01)
        pinned = right.checkbox("Pinned", fact.pinned, help="A pinned fact never fades.")
        if not st.form_submit_button("Save"):
            return None
    if not text.strip():
        raise InputError("a fact needs some text. To remove it, press Erase.")
    cleared = bool(fact.category and not category)
    before = _facts(chosen)
    labels: dict[str, Any] = {"tags": tuple(tags), "importance": importance, "pinned": pinned}
    labels["category"] = _CATCH_ALL if cleared else category or None
    # What was left alone follows a new text.
    changed = {name: value for name, value in labels.items() if value != getattr(fact, name)}
    saved = chosen.memory.update(fact.id, user=chosen.user, text=text, **changed)
    effects = [f"Every fact has a category, so this one is under “{saved.category}”."] if cleared else []
    if saved.id == fact.id:
        return Change(saved, "Nothing was changed." if saved == fact else "Saved.", effects)
    del before[fact.id]
    return Change(saved, "Saved. The earlier wording stays in its history.", effects + _effects(chosen, before, saved))


def _facts(chosen: Chosen) -> dict[str, Record]:
    return {fact.id: fact for fact in chosen.memory.list(user=chosen.user, retired=True)}


def _effects(chosen: Chosen, before: dict[str, Record], saved: Record) -> list[str]:
    """What a saved fact was merged with, what it retired, and what stays true of those."""
    earlier = [fact for fact in chosen.memory.history(saved.id, user=chosen.user) if fact.id != saved.id]
    retired = {fact.id: fact for fact in earlier if fact.id in before and before[fact.id].until is None}
    new = [fact for fact in _facts(chosen).values() if fact.id not in before and fact.id != saved.id]
    groups = {
        "Merged with a fact that says the same": [saved] if saved.id in before else [],
        "Retired, and kept in its history": list(retired.values()),
        "Still true, and kept as a fact": [fact for fact in new if not retired.keys().isdisjoint(fact.sources)],
        "Not current, so it is listed only with “Retired too”": [saved] if saved.until else [],
    }
    return [
        f"{what}: {display.shortened(fact.text, display.BRIEF)}" for what, facts in groups.items() for fact in facts
    ]
