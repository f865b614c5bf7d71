"""The Learn button, and whether its result was promoted."""

import streamlit as st

from jepa_memory.interfaces.dashboard import display, inspection
from jepa_memory.interfaces.dashboard.state import Chosen
from jepa_memory.learning.promotion import FEWEST_PAIRS, LearnReport
from jepa_memory.terminal import counted


def draw(chosen: Chosen) -> None:
    display.heading("Learn", "Train on the logged pairs. The result is promoted only if it wins on pairs held out.")
    if chosen.checkpoint != "default":
        display.notice("Only the checkpoint “default” follows promotions. Choose it in the sidebar to learn.")
        return
    usage = inspection.usage(chosen.users, chosen.user)
    with st.container(border=True):
        labelled = counted(usage.labelled_queries, "labelled query", "labelled queries")
        st.progress(
            min(1.0, usage.labelled_queries / FEWEST_PAIRS), f"This user has {labelled}. Learning needs {FEWEST_PAIRS}."
        )
        st.caption(f"{'A promoted' if usage.promoted else 'No promoted'} checkpoint ranks for this user now.")
        with st.container(horizontal=True, vertical_alignment="center"):
            learning = st.button("Learn", type="primary", icon=":material/school:")
            undoing = st.button("Roll back", icon=":material/undo:")
            scope = st.radio("For", ["For this user", "For everyone"], horizontal=True, label_visibility="collapsed")
    user = chosen.user if scope == "For this user" else None
    key = f"verdict {user!r}"
    if learning:
        with st.spinner("Training and testing…", show_time=True):
            st.session_state[key] = chosen.memory.learn(user=user)
        st.rerun()
    if undoing:
        st.session_state.pop(key, None)
        if chosen.memory.rollback(user=user):
            display.announce("Rolled back the latest promotion.")
        display.notice("There is no promotion to roll back.")
    if report := st.session_state.get(key):
        _verdict(report)


def _verdict(report: LearnReport) -> None:
    verdict = f"{'Promoted' if report.promoted else 'Not promoted'}. {report.reason}"
    display.notice(verdict, "success" if report.promoted else "warning")
    if report.before is None:
        return
    figures = {
        "Before": f"{report.before:.3f}",
        "After": f"{report.after:.3f}",
        "90% interval of the gain": f"{report.low:+.3f} to {report.high:+.3f}",
        "On queries in general": f"{report.general:+.3f}",
    }
    for column, (label, figure) in zip(st.columns([2, 2, 4, 3]), figures.items(), strict=True):
        column.metric(label, figure, border=True)
    st.caption(f"nDCG@10 on held-out pairs, of {report.pairs} labelled queries.")
