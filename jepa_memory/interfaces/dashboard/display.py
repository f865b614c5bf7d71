"""The one way that stored text reaches a page: escaped, here.

Streamlit reads Markdown in labels, captions, tooltips, toasts and alerts, so those get only our own words and numbers.
"""

import json
from collections.abc import Iterable, Mapping
from html import escape
from typing import Literal, NoReturn

import streamlit as st

from jepa_memory.interfaces.hits import day
from jepa_memory.prompt.excerpt import excerpt
from jepa_memory.records import Kind, Record
from jepa_memory.terminal import counted

Tone = Literal["info", "success", "warning", "error"]

ACCENT = "#6366f1"
_KINDS: dict[str, Kind] = {"Facts": "fact", "Messages": "message", "Summaries": "summary"}
BRIEF = 300  # characters of a memory in a list
_FULL = 20_000
_CHIPS, _CHIP = 3, 40  # entries of metadata in a list, and the characters of each

# Translucent colours suit the light theme and the dark one alike.
_STYLE = """<style>
[data-testid="stMainBlockContainer"] { padding: 2rem min(3rem, 4vw) 3rem; max-width: 76rem }
[data-testid="stSidebarHeader"]::before { content: "jepa-memory"; font: 700 1.25rem/1 "Source Sans", sans-serif }
[data-testid="stBottomBlockContainer"] { padding: 1rem min(3rem, 4vw) 2rem; max-width: 76rem }
[class*="st-key-card"] { padding: .55rem .85rem }
/* Panes scroll by themselves, so that an opened record, a confirmation and a notice are never out of view. */
[class*="st-key-pane-list"] { max-height: max(100vh - 30rem, 16rem); overflow-y: auto }
[class*="st-key-pane-detail"] { max-height: max(100vh - 21rem, 20rem); overflow: hidden auto }
[class*="st-key-pane-erasure"] { max-height: max(100vh - 32rem, 12rem); overflow-y: auto }
[class*="st-key-pane"] > * { flex-shrink: 0 }
.jm-text, .jm-why, .jm-notice, .jm-muted { white-space: pre-wrap; overflow-wrap: anywhere }
.jm-muted { font-size: .82rem; opacity: .72 }
.jm-details { display: flex; flex-wrap: wrap; gap: .15rem .55rem; align-items: center; margin-top: .15rem }
.jm-chip, .jm-badge { font-size: .75rem; padding: 0 .5rem; border-radius: 1rem; overflow-wrap: anywhere }
.jm-chip { background: #80849526 }
.jm-badge { background: #6366f133; font-weight: 600 }
.jm-why { font-size: .85rem; margin-top: .2rem; padding-left: .5rem; border-left: 2px solid #6366f1 }
.jm-retired { opacity: .6 }
.jm-notice { padding: .6rem .9rem; border-radius: .5rem }
.jm-info { background: #6366f11c } .jm-success { background: #21c35426 }
.jm-warning { background: #ffb00026 } .jm-error { background: #ff2b2b22 }
</style>"""


def style() -> None:
    st.html(_STYLE)


def heading(title: str, purpose: str) -> None:
    """Both are Markdown: our own words only."""
    st.header(title, anchor=False)
    st.caption(purpose)


def choose_kind(counts: Mapping[Kind, int], key: str) -> Kind:
    """It starts on the first kind that the user has any of."""
    first = next((name for name, kind in _KINDS.items() if counts[kind]), "Facts")
    st.session_state.setdefault(key, first)
    return _KINDS[st.selectbox("Kind", list(_KINDS), key=key, label_visibility="collapsed", width=140)]


def other_kinds(counts: Mapping[Kind, int], shown: Kind) -> None:
    """Say what else is stored, so that a user with few records of one kind does not look empty."""
    others = [
        counted(counts[kind], kind, name.lower()) for name, kind in _KINDS.items() if kind != shown and counts[kind]
    ]
    if others:
        muted(f"This user also has {' and '.join(others)}. Choose the kind above.")


def only_messages(counts: Mapping[Kind, int]) -> None:
    """On a page that is drawn from facts, point to a history that has none."""
    if counts["message"] and not counts["fact"]:
        messages = counted(counts["message"], "message")
        muted(
            f"This user has no facts, but has {messages} on the Memories page. If they were stored without "
            "extraction, run “jepa-memory reread” with this user's --user and this store's --db."
        )


def plain(text: str) -> None:
    st.html(_tag("jm-text", shortened(text, _FULL)))


def muted(text: str) -> None:
    st.html(_tag("jm-muted", text))


def notice(text: str, tone: Tone = "info") -> None:
    st.html(_tag(f"jm-notice jm-{tone}", shortened(text, _FULL)))


def record(
    shown: Record,
    *,
    notes: Iterable[str] = (),
    badges: Iterable[str] = (),
    query: str = "",
    whole: bool = False,
    why: str = "",
) -> None:
    """Of a long text it shows what bears on the query, unless it is wanted whole."""
    label = (shown.category if shown.kind == "fact" else shown.speaker or shown.role) or shown.kind
    period = f"{day(shown)} until {shown.until:%Y-%m-%d}" if shown.until else day(shown)
    details = [
        *(_tag("jm-chip", chip) for chip in (label, *(f"#{tag}" for tag in shown.tags if tag != label))),
        *(_tag("jm-chip", shortened(entry, _CHIP)) for entry in metadata(shown)[:_CHIPS]),
        *(_tag("jm-muted", note) for note in (period, *notes)),
        *(_tag("jm-badge", badge) for badge in badges),
    ]
    words = shortened(shown.text, _FULL) if whole or len(shown.text) <= BRIEF else excerpt(shown.text, query, BRIEF)
    text = _tag("jm-text jm-retired" if shown.until else "jm-text", words)
    reason = _tag("jm-why", why) if why else ""
    st.html(f'{text}{reason}<div class="jm-details">{"".join(details)}</div>')


def metadata(shown: Record) -> list[str]:
    """Each entry with its value as JSON, since `where` tells 1 from "1"."""
    return [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in shown.metadata.items()]


def announce(done: str, warnings: Iterable[str] = (), results: Iterable[str] = ()) -> NoReturn:
    """Draw the page afresh after a change, with word of it. `done` is Markdown: our own words only."""
    st.session_state["announced"] = done, tuple(warnings), tuple(results)
    st.rerun()


def announcements() -> None:
    done, warnings, results = st.session_state.pop("announced", ("", (), ()))
    if done:
        st.toast(done, icon=":material/check:")  # a toast moves no button from under the pointer
    with st.container():  # always there, so that what follows keeps its place and its state
        for result in results:
            notice(result, "success")
        for warning in warnings:
            notice(warning, "warning")


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _tag(classes: str, text: str) -> str:
    return f'<div class="{classes}" dir="auto">{escape(text)}</div>'
