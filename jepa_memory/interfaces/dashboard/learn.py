"""What there is to learn from, the Learn button with its verdict, and rolling back."""

import time
from typing import NoReturn

import streamlit as st

from jepa_memory.interfaces.dashboard import display, inspection
from jepa_memory.interfaces.dashboard.background import Run
from jepa_memory.interfaces.dashboard.inspection import Labels
from jepa_memory.interfaces.dashboard.state import Chosen
from jepa_memory.learning.feedback import SAMPLE_USER
from jepa_memory.learning.promotion import DEPTH, FEWEST_PAIRS, LearnReport
from jepa_memory.terminal import counted

_LISTED = 10  # queries that have only thumbs down


def draw(chosen: Chosen) -> None:
    display.heading(
        "Learn", "Train on your feedback. The result is promoted only if it does better on held-out queries."
    )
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
        run = chosen.runs.latest(user)
        busy = run is not None and run.is_alive()
        st.button(
            "Learn", type="primary", icon=":material/school:", disabled=busy, on_click=_start, args=[chosen, user]
        )
    outcome = st.container()
    with st.container(border=True):
        _promotions(chosen)
    with outcome:
        if run and busy:
            _wait(run)
        elif run:
            _outcome(chosen, user, run)


def _start(chosen: Chosen, user: str | None) -> None:
    chosen.runs.start(chosen.memory, user)


def _wait(run: Run) -> NoReturn:
    place = st.empty()
    while run.is_alive():
        minutes, seconds = divmod(int(time.monotonic() - run.started), 60)
        with place:  # each write lets Streamlit act on a click
            display.notice(f"Training and testing ({minutes}:{seconds:02}). You can leave this page meanwhile.")
        run.join(1)
    st.rerun()


def _outcome(chosen: Chosen, user: str | None, run: Run) -> None:
    if run.error:
        chosen.runs.discard(user, run)
        raise run.error
    if run.report and not run.is_outdated():
        _verdict(run.report)
    else:
        chosen.runs.discard(user, run)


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
