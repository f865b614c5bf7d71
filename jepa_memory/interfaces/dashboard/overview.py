"""Statistics of one user's store."""

from collections import Counter

import altair as alt
import pandas as pd
import streamlit as st

from jepa_memory.interfaces.dashboard import display, inspection
from jepa_memory.interfaces.dashboard.state import Chosen

_BARS = 15
_MONTHS = 24


def draw(chosen: Chosen) -> None:
    display.heading("Statistics", "What is stored of this user, and what has been logged to learn from.")
    memory, user = chosen.memory, chosen.user
    facts, messages = memory.list(user=user), memory.list(user=user, kind="message")
    every_fact, usage = memory.list(user=user, retired=True), inspection.usage(chosen.users, user)
    figures = {
        "Facts": len(facts),
        "Retired facts": sum(fact.until is not None for fact in every_fact),
        "Messages": len(messages),
        "Sessions": len({message.session for message in messages} - {None}),
        "Logged retrievals": usage.retrievals,
        "Pairs": usage.pairs.total(),
    }
    with st.container(horizontal=True, border=True, horizontal_alignment="distribute", gap="medium"):
        for label, figure in figures.items():
            st.metric(label, f"{figure:,}", width="content")
    left, right = st.columns(2)
    with left:
        _bars("Facts by category", Counter(fact.category or "none" for fact in facts).most_common(_BARS))
    with right:
        months = Counter(f"{fact.at:%Y-%m}" for fact in every_fact if fact.at)
        _bars("Facts by month stated", sorted(months.items(), reverse=True)[:_MONTHS])
        _bars("Pairs by origin", usage.pairs.most_common())


def _bars(title: str, counts: list[tuple[str, int]]) -> None:
    with st.container(border=True):
        st.markdown(f"**{title}**")
        if not counts:
            st.caption("None yet.")
            return
        chart = alt.Chart(pd.DataFrame(counts, columns=["name", "count"])).encode(
            alt.X("count:Q", axis=None), alt.Y("name:N", sort=None, title=None), tooltip=["name:N", "count:Q"]
        )
        bars = chart.mark_bar(color=display.ACCENT, cornerRadiusEnd=3, size=18)
        labels = chart.mark_text(align="left", dx=5, color="#808495").encode(text="count:Q")
        st.altair_chart(bars + labels, width="stretch", height=30 * len(counts) + 24)
