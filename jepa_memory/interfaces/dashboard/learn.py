"""What there is to learn from, the Learn button with its verdict, and rolling back."""

import streamlit as st

from jepa_memory.interfaces.dashboard import display, inspection
from jepa_memory.interfaces.dashboard.inspection import Labels
from jepa_memory.interfaces.dashboard.state import Chosen
from jepa_memory.learning.feedback import SAMPLE_USER
from jepa_memory.learning.promotion import DEPTH, FEWEST_PAIRS, LearnReport
from jepa_memory.terminal import counted

_LISTED = 10  # queries that have only thumbs down


def draw(chosen: Chosen) -> None:
    display.heading("Learn", "Train on the logged pairs. The result is promoted only if it wins on pairs held out.")
    if chosen.checkpoint != "default":
        display.notice("Only the checkpoint “default” follows promotions. Choose it in the sidebar to learn.")
        return
    with st.container(border=True):
        scope = st.radio("For", ["For this user", "For everyone"], horizontal=True, label_visibility="collapsed")
        user = chosen.user if scope == "For this user" else None
        labels = inspection.labels(chosen.users, user)
        _labels(labels, "This user has" if user else "All users together have")
        if user is None and SAMPLE_USER in chosen.memory.users():
            st.caption("The fictional user's pairs are left out.")
        learning = st.button("Learn", type="primary", icon=":material/school:")
    key = f"verdict {user!r}"
    if learning:
        with st.spinner("Training and testing…", show_time=True):
            report = chosen.memory.learn(user=user)
        st.session_state[key] = report, (labels, inspection.promotions(chosen.users, user))
        st.rerun()
    report, basis = st.session_state.get(key, (None, None))
    with st.container():
        if report and basis == (labels, inspection.promotions(chosen.users, user)):
            _verdict(report)
        else:
            st.session_state.pop(key, None)
    with st.container(border=True):
        _promotions(chosen)


def _labels(labels: Labels, subject: str) -> None:
    queries = counted(labels.queries, "labelled query", "labelled queries")
    st.progress(min(1.0, labels.queries / FEWEST_PAIRS), f"{subject} {queries}. Learning needs {FEWEST_PAIRS}.")
    st.caption(
        f"{counted(labels.up, 'thumb')} up, {counted(labels.down, 'thumb')} down and "
        f"{counted(labels.others, 'other pair')}. A query is labelled once a memory is marked as needed for it. "
        "Its thumbs down are then trained on as wrong answers."
    )
    if labels.unanswered:
        with st.expander(f"{counted(len(labels.unanswered), 'query', 'queries')} with only thumbs down"):
            st.caption("To learn from one, ask it on the Recall page and mark the memory that it needed.")
            for query in labels.unanswered[-_LISTED:]:
                display.plain(display.shortened(query, display.BRIEF))


def _verdict(report: LearnReport) -> None:
    verdict = f"{'Promoted' if report.promoted else 'Not promoted'}. {report.reason}"
    display.notice(verdict, "success" if report.promoted else "warning")
    if report.before is None:
        return
    figures = [
        ("Before", f"{report.before:.3f}", "The checkpoint that was in use."),
        ("After", f"{report.after:.3f}", "The new one, on the same queries."),
        ("Gain, 95% interval", f"{report.low:+.3f} to {report.high:+.3f}", "It must lie above 0, or it may be luck."),
        ("On queries in general", f"{report.general:+.3f}", "The change on bundled queries. A clear loss fails."),
    ]
    for column, (label, figure, meaning) in zip(st.columns([3, 3, 5, 4], border=True), figures, strict=True):
        column.metric(label, figure)
        column.caption(meaning)
    st.caption(
        f"The figures are nDCG@{DEPTH}: 1 if the needed memories always come first, and 0 if they are never among the "
        f"first {DEPTH}. Of the {report.pairs} labelled queries, each is scored only by a model not trained on it."
    )


def _promotions(chosen: Chosen) -> None:
    own, shared = inspection.promotions(chosen.users, chosen.user)
    if own:
        st.markdown("A checkpoint promoted **for this user** ranks for them now.")
    elif shared:
        st.markdown("A checkpoint promoted **for everyone** ranks for this user now.")
    else:
        st.markdown("No promoted checkpoint ranks for this user, so there is nothing to roll back.")
    with st.container(horizontal=True):
        for whom, user, promoted in (("this user", chosen.user, own), ("everyone", None, shared)):
            if promoted and st.button(f"Roll back for {whom}", key=f"undo-{promoted}", icon=":material/undo:"):
                chosen.memory.rollback(user=user)
                display.announce(f"Rolled back the latest promotion for {whom}.")
