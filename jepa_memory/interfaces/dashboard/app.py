"""What surrounds every page: the navigation, the choice of user and checkpoint, and errors."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

import streamlit as st

from jepa_memory.errors import JepaMemoryError
from jepa_memory.interfaces.dashboard import browse, chat, display, latent, learn, overview, recall, sample, timeline
from jepa_memory.interfaces.dashboard.state import Chosen, Dashboard
from jepa_memory.memory import Memory
from jepa_memory.settings import DEFAULT_USER


class Page(NamedTuple):
    title: str
    icon: str
    draw: Callable[[Chosen], None]


PAGES = (
    Page("Recall", "compare_arrows", recall.draw),
    Page("Chat", "chat", chat.draw),
    Page("Memories", "database", browse.draw),
    Page("Profile", "person", timeline.draw),
    Page("Map", "scatter_plot", latent.draw),
    Page("Statistics", "bar_chart", overview.draw),
    Page("Learn", "school", learn.draw),
)


def draw(dashboard: Dashboard, pages: Sequence[Page] = PAGES) -> None:
    # The page icon is left alone: Streamlit would fetch a Material one from the web.
    st.set_page_config(page_title="jepa-memory", layout="wide")
    display.style()

    def link(page: Page) -> st.Page:
        icon, path = f":material/{page.icon}:", page.title.lower()
        return st.Page(lambda: page.draw(chosen), title=page.title, icon=icon, url_path=path)

    current = st.navigation([link(page) for page in pages])
    try:
        users = dashboard.memory(dashboard.checkpoint).users()
        with st.sidebar:
            chosen = _choose(dashboard, users)
        display.announcements()
        with st.container():
            if not users:
                _offer_sample(dashboard)
        current.run()
    except JepaMemoryError as error:
        display.notice(str(error), "error")


def _choose(dashboard: Dashboard, users: list[str]) -> Chosen:
    user = _choose_user(dashboard, users)
    checkpoint = _choose_checkpoint(dashboard)
    memory = dashboard.memory(checkpoint)
    for notice in memory.notices:
        display.notice(notice, "warning")
    llm = memory.llm
    display.muted(f"Replies come from {llm.model} at {llm.host}." if llm else "No LLM is set up.")
    return Chosen(memory=memory, user=user, checkpoint=checkpoint, runs=dashboard.runs)


def _choose_user(dashboard: Dashboard, users: list[str]) -> str:
    """Draw the user's box. Its choice is kept in the page's address, so that it outlives a reload."""
    state = st.session_state
    first = users[0] if users and dashboard.user == DEFAULT_USER and DEFAULT_USER not in users else dashboard.user
    wishes = [state.pop("next_user", None), state.get("user"), state.get("last_user"), st.query_params.get("user")]
    wanted = next((name for name in wishes if name and name.strip()), first)
    user = _user_named(wanted, users)
    state["user"] = state["last_user"] = user
    boxed = st.selectbox(
        "User",
        list(dict.fromkeys([*users, user])),
        index=None,  # a default would be left out of the address, and the first user can change
        key="user",
        bind="query-params",
        accept_new_options=True,
        help="Type a name to start a new user.",
    )
    if boxed != user:  # on a page's first run, the address fills the box with the name as it was typed
        st.rerun()
    if users and user not in users:
        display.muted("Nothing is stored of this user.")
    return user


def _user_named(typed: str, users: list[str]) -> str:
    """The user that a typed name means. Stray spaces, or another encoding of an accent, make no new one."""
    if typed in users:
        return typed
    return next((user for user in users if _tidy(user) == _tidy(typed)), _tidy(typed))


def _tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def _choose_checkpoint(dashboard: Dashboard) -> str:
    current = st.session_state["checkpoint"] = st.session_state.get("checkpoint") or dashboard.checkpoint
    choices = list(dict.fromkeys([dashboard.checkpoint, "default", "none", current]))
    hint = "Or type a folder that training wrote."
    return st.selectbox("Checkpoint", choices, key="checkpoint", accept_new_options=True, help=hint) or current


def _offer_sample(dashboard: Dashboard) -> None:
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        ways = "Start a chat, bring in a history with `jepa-memory import`, or try a fictional user."
        st.markdown(f"**This store is empty.** {ways}", width="stretch")
        wanted = st.button("Load sample data", type="primary")
    if wanted:
        # Without the LLM, so that a look around costs nothing.
        with st.spinner("Storing the sample…"), Memory(dashboard.db, llm=None) as memory:
            sample.load(memory)
        st.session_state["next_user"] = sample.USER
        display.announce("Stored a fictional user. You can erase them at the foot of the Memories page.")
