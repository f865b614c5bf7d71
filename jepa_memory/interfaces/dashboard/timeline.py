"""The profile, and the timeline that led to it."""

from itertools import groupby
from typing import Any

import streamlit as st

from jepa_memory.interfaces.dashboard import display, inspection
from jepa_memory.interfaces.dashboard.state import Chosen
from jepa_memory.interfaces.hits import day
from jepa_memory.prompt.profile import SPEAKERS
from jepa_memory.records import DAY

_SHOWN = 100


def draw(chosen: Chosen) -> None:
    display.heading(
        "Profile", "The profile is derived from the current facts. To correct it, edit them under Memories."
    )
    profile, timeline = st.columns([2, 3], gap="large")
    with profile, st.container(border=True):
        _profile(chosen)
    with timeline:
        _timeline(chosen)


def _profile(chosen: Chosen) -> None:
    if not (profile := chosen.memory.profile(user=chosen.user)):
        st.caption("Empty so far. It fills as the user tells their name, home, work, health, plans, likes and habits.")
    _fields(profile)
    for speaker, fields in profile.get(SPEAKERS, {}).items():
        with st.container(border=True):
            display.plain(speaker)
            _fields(fields)


def _fields(profile: dict[str, Any]) -> None:
    for name, value in profile.items():
        if name == SPEAKERS:
            continue
        with st.container(gap=None):
            display.muted(name.capitalize())
            display.plain("\n".join(value) if isinstance(value, list) else value)


def _timeline(chosen: Chosen) -> None:
    facts = chosen.memory.list(user=chosen.user, retired=True)
    days = [each for each in chosen.memory.list(user=chosen.user, kind="summary") if each.role == DAY]
    records = sorted(facts + days, key=day)[::-1]
    if not records:
        display.notice("The timeline is empty so far.")
        display.only_messages(inspection.counts(chosen.users, chosen.user))
    for month, group in groupby(records[:_SHOWN], lambda record: f"{record.at:%B %Y}" if record.at else "Undated"):
        with st.container(border=True):
            st.markdown(f"**{month}**")
            for record in group:
                badges = ["summary"] * (record.kind == "summary") + ["retired"] * bool(record.until)
                display.record(record, badges=badges)
    if len(records) > _SHOWN:
        st.caption(f"These are the latest {_SHOWN} of {len(records)}. The Memories page has the rest.")
