"""Recall with and without the predictor, side by side. A click logs a pair."""

from dataclasses import dataclass

import streamlit as st

from jepa_memory.interfaces.dashboard import display, inspection, sample
from jepa_memory.interfaces.dashboard.state import Chosen
from jepa_memory.learning.feedback import withdraw
from jepa_memory.memory import workspace_of
from jepa_memory.recall.browse import Filter
from jepa_memory.records import Record

_COMPARISONS = {"Every signal": ["hybrid", "full"], "Embeddings alone": ["raw", "predictor"]}


@dataclass(frozen=True)
class _Asked:
    chosen: Chosen
    query: str
    history: list[str]
    corrections: dict[str, bool]


def draw(chosen: Chosen) -> None:
    display.heading("Recall", "See what the predictor changes, and why. Your thumbs are what it learns from.")
    counts = inspection.counts(chosen.users, chosen.user)
    with st.container(horizontal=True, vertical_alignment="center"):
        query = ask(chosen, "recall")
        kind = display.choose_kind(counts, f"recall kind {chosen.user}")
        comparison = st.segmented_control(
            "Rank by", list(_COMPARISONS), default="Every signal", required=True, label_visibility="collapsed"
        )
        with st.popover("Options"):
            k = st.slider("Results", 1, 20, 5)
            earlier = st.text_area("Earlier turns", help="What the user said before, a turn a line, oldest first.")
    if not query:
        st.caption("Try a question that needs a memory without naming it, such as “Suggest a snack”.")
        display.other_kinds(counts, kind)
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
        display.other_kinds(counts, kind)
        return
    with st.container():  # always there, so that what follows keeps its place
        if not found.matched:
            display.notice("Nothing matches this query. These memories are only the nearest.", "warning")
            display.other_kinds(counts, kind)
    asked = _Asked(chosen, query, history, found.corrections)
    titles = ("Without the predictor", "With the predictor")
    for column, title, (retriever, hits) in zip(st.columns(2, gap="medium"), titles, found.hits.items(), strict=False):
        with column:
            st.markdown(f"**{title}** &nbsp; :gray[{retriever}]")
            threshold = found.thresholds[retriever]
            for place, hit in enumerate(hits, 1):
                notes = [f"score {hit.score:.2f}"]
                if threshold is not None and hit.score < threshold and "feedback" not in hit.signals:
                    notes.append("too low for a prompt")
                badges = _rise(found.places.get(hit.id), place)
                _card(asked, hit, retriever, notes, badges, found.reasons[retriever][hit.id])
    if refused := [id for id, needed in found.corrections.items() if not needed]:
        with st.expander(f"Marked as not needed for this query ({len(refused)})"):
            for id in refused:
                _card(asked, chosen.memory.get(id, user=chosen.user), "refused", [], [], "You marked it as not needed.")


def _rise(before: int | None, place: int) -> list[str]:
    """A badge for a memory that ranks higher than it does without the predictor."""
    if before is None:
        return [f"up from below rank {inspection.RANKED}"]
    return [f"up from rank {before}"] if before > place else []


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


def _card(asked: _Asked, record: Record, side: str, notes: list[str], badges: list[str], why: str) -> None:
    key, mark = f"{side}-{record.id}", asked.corrections.get(record.id)
    with st.container(border=True, horizontal=True, wrap=False, vertical_alignment="center", key=f"card-{key}"):
        display.record(record, notes=notes, badges=badges, query=asked.query, why=why)
        good = _thumb("up", f"good-{key}", "Needed", pressed=mark is True)
        bad = _thumb("down", f"bad-{key}", "Not needed", pressed=mark is False)
    if not (good or bad):
        return
    memory, user = asked.chosen.memory, asked.chosen.user
    if good is mark:
        withdraw(workspace_of(memory), asked.query, user, record.id)
        display.announce("Withdrew the thumb.")
    relevant, irrelevant = ([record.id], []) if good else ([], [record.id])
    memory.feedback(asked.query, user=user, relevant=relevant, irrelevant=irrelevant, history=asked.history)
    display.announce("Saved, and applied to this query. Press the thumb again to withdraw it.")


def _thumb(direction: str, key: str, meaning: str, *, pressed: bool) -> bool:
    hint = "Withdraw this thumb" if pressed else meaning
    return st.button(f":material/thumb_{direction}:", key=key, help=hint, type="primary" if pressed else "tertiary")
