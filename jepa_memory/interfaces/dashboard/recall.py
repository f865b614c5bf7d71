"""Recall with and without the predictor, side by side. A click logs a pair."""

from dataclasses import dataclass

import streamlit as st

from jepa_memory.interfaces.dashboard import display, inspection, sample
from jepa_memory.interfaces.dashboard.state import Chosen
from jepa_memory.recall.browse import Filter
from jepa_memory.records import Record

_COMPARISONS = {"Every signal": ["hybrid", "full"], "Vectors alone": ["raw", "predictor"]}


@dataclass(frozen=True)
class _Asked:
    chosen: Chosen
    query: str
    history: list[str]
    corrections: dict[str, bool]


def draw(chosen: Chosen) -> None:
    display.heading("Recall", "See what the predictor changes. Mark what was needed, and it has a pair to learn from.")
    with st.container(horizontal=True, vertical_alignment="center"):
        query = ask(chosen, "recall")
        kind = display.choose_kind()
        comparison = st.segmented_control(
            "Rank by", list(_COMPARISONS), default="Every signal", required=True, label_visibility="collapsed"
        )
        with st.popover("Options"):
            k = st.slider("Results", 1, 20, 5)
            earlier = st.text_area("Earlier turns", help="What the user said before, a turn a line, oldest first.")
    if not query:
        st.caption("Try a question that needs a memory without naming it, such as “Suggest a snack”.")
        return
    retrievers = _COMPARISONS[comparison]
    if chosen.memory.checkpoint(user=chosen.user) is None:
        display.notice("No predictor is in use. Choose a checkpoint in the sidebar to compare.")
        retrievers = retrievers[:1]
    history = [line for line in earlier.splitlines() if line.strip()]
    wanted = Filter(kinds=(kind,))
    found = inspection.preview(chosen.users, query, chosen.user, wanted, k=k, retrievers=retrievers, history=history)
    if not (any(found.hits.values()) or found.corrections):
        display.notice("This user has nothing of that kind to recall yet.")
        return
    asked = _Asked(chosen, query, history, found.corrections)
    shared = set.intersection(*({hit.id for hit in hits} for hits in found.hits.values()))
    titles = ("Without the predictor", "With the predictor")
    for column, title, (retriever, hits) in zip(st.columns(2, gap="medium"), titles, found.hits.items(), strict=False):
        with column:
            st.markdown(f"**{title}** &nbsp; :gray[{retriever}]")
            for hit in hits:
                _card(asked, hit, retriever, [f"score {hit.score:.2f}"], [] if hit.id in shared else ["only here"])
    if refused := [id for id, needed in found.corrections.items() if not needed]:
        with st.expander(f"Left out of this query at your word ({len(refused)})"):
            for id in refused:
                _card(asked, chosen.memory.get(id, user=chosen.user), "refused", [], [])


def ask(chosen: Chosen, page: str) -> str:
    """The query box. A widget's state ends with its page, so the text is kept apart, to follow the user."""
    kept = f"query {chosen.user}"
    st.session_state[kept] = text = st.text_input(
        "Query",
        st.session_state.get(kept, sample.QUERY if chosen.user == sample.USER else ""),
        key=f"{page} {kept}",
        placeholder="Ask as you would ask an assistant, and press Enter",
        icon=":material/search:",
        label_visibility="collapsed",
    )
    return text.strip()


def _card(asked: _Asked, record: Record, side: str, notes: list[str], badges: list[str]) -> None:
    key, mark = f"{side}-{record.id}", asked.corrections.get(record.id)
    with st.container(border=True, horizontal=True, wrap=False, vertical_alignment="center", key=f"card-{key}"):
        display.record(record, notes=notes, badges=badges + ["marked as needed"] * bool(mark), query=asked.query)
        good = st.button(":material/thumb_up:", key=f"good-{key}", help="Needed", type="tertiary", disabled=bool(mark))
        bad = st.button(
            ":material/thumb_down:", key=f"bad-{key}", help="Not needed", type="tertiary", disabled=mark is False
        )
    if good or bad:
        asked.chosen.memory.feedback(
            asked.query,
            user=asked.chosen.user,
            relevant=[record.id] if good else [],
            irrelevant=[] if good else [record.id],
            history=asked.history,
        )
        display.announce("Logged the pair. It holds for this query now, and Learn can carry it over to others.")
