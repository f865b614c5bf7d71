"""`Memory`, the public API. It names the arguments; `remember`, `recall` and `learning` check them and do the work."""

from __future__ import annotations

import builtins
import os
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from types import EllipsisType
from typing import Any, Self

from jepa_memory.checks import Moment
from jepa_memory.extraction import ExtractionSettings
from jepa_memory.learning import feedback, learn
from jepa_memory.learning.promotion import LearnReport
from jepa_memory.llm import LLM
from jepa_memory.messages import Message
from jepa_memory.prompt import Context, ContextPolicy
from jepa_memory.recall import browse, context, search
from jepa_memory.records import Hit, Record, Where
from jepa_memory.remember import erase, facts, key_values, observe, reread, summaries
from jepa_memory.remember.erase import Erased, Erasure
from jepa_memory.remember.observe import Observed
from jepa_memory.remember.reread import Reread
from jepa_memory.remember.summaries import Archived
from jepa_memory.retrieval import Checkpoint
from jepa_memory.settings import DEFAULT_USER
from jepa_memory.workspace.checkpoints import CheckpointChoice, EncoderChoice
from jepa_memory.workspace.external import External
from jepa_memory.workspace.workspace import Workspace


class Memory:
    """Long-term memory for many users. One object serves many threads, and one file many processes.

    A bot calls `context` before each reply and `observe` after it. `feedback` and `learn` improve what is recalled.
    """

    def __init__(
        self,
        db: str | os.PathLike[str] | None = None,
        *,
        checkpoint: CheckpointChoice = "default",
        encoder: EncoderChoice = None,
        llm: LLM | EllipsisType | None = ...,
        clock: Callable[[], datetime] | None = None,
        extraction: ExtractionSettings | None = None,
        policy: ContextPolicy | None = None,
        log: bool = True,
        external: External | None = None,
    ) -> None:
        """`db` is a SQLite file, ":memory:" or a postgresql:// URL; left out, $JEPA_MEMORY_DB or your data folder.

        `checkpoint` is "default", a folder that training wrote, or None.
        `llm` left out comes from the environment, and None means no LLM.
        """
        self._workspace = Workspace(
            db,
            checkpoint=checkpoint,
            encoder=encoder,
            llm=LLM.from_environment() if llm is ... else llm,
            clock=clock,
            extraction=extraction,
            policy=policy,
            log=log,
            external=external,
        )

    @property
    def llm(self) -> LLM | None:
        """The LLM that extracts facts and writes summaries, if there is one."""
        return self._workspace.llm

    @property
    def notices(self) -> tuple[str, ...]:
        """The fallbacks that were taken on opening, such as ranking without a predictor."""
        return self._workspace.checkpoints.notices

    def add(
        self,
        text: str,
        *,
        user: str = DEFAULT_USER,
        category: str | None = None,
        tags: Iterable[str] | None = None,
        importance: float | None = None,
        pinned: bool | None = None,
        session: str | None = None,
        at: Moment | None = None,
        expires: Moment | None = None,
        metadata: Where | None = None,
    ) -> Record:
        """Store a fact as given. If it repeats a known one, that one is reinforced and returned.

        `metadata` is a flat JSON object. Only facts with equal metadata repeat or replace each other.
        """
        given: dict[str, Any] = {"category": category, "tags": tags, "importance": importance, "pinned": pinned}
        return facts.add(
            self._workspace, [text], user, at, session=session, expires=expires, metadata=metadata, **given
        )[0]

    def add_many(
        self,
        texts: Iterable[str],
        *,
        user: str = DEFAULT_USER,
        category: str | None = None,
        tags: Iterable[str] | None = None,
        importance: float | None = None,
        pinned: bool | None = None,
        session: str | None = None,
        at: Moment | None = None,
        expires: Moment | None = None,
        metadata: Where | None = None,
    ) -> builtins.list[Record]:
        """`add` for each text, in one transaction."""
        given: dict[str, Any] = {"category": category, "tags": tags, "importance": importance, "pinned": pinned}
        return facts.add(self._workspace, texts, user, at, session=session, expires=expires, metadata=metadata, **given)

    def observe(
        self,
        messages: Message | Iterable[Message],
        *,
        user: str = DEFAULT_USER,
        session: str | None = None,
        extract: bool = True,
        metadata: Where | None = None,
    ) -> Observed:
        """Store messages in OpenAI's form, and the facts that the user states in them, all with this `metadata`."""
        return observe.observe(self._workspace, messages, user, session, extract, metadata)

    def search(
        self,
        query: str,
        *,
        user: str = DEFAULT_USER,
        k: int = 5,
        history: Iterable[Message | str] | None = None,
        retriever: str = "full",
        min_score: float | None = None,
        kind: str | Iterable[str] = "fact",
        category: str | None = None,
        tag: str | None = None,
        session: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        retired: bool = False,
        where: Where | None = None,
    ) -> builtins.list[Hit]:
        """The k best records, best first. `history` holds the conversation's earlier turns.

        `kind` is "fact", "message", "summary" or several. `retriever` is "raw", "predictor", "hybrid" or "full".
        `where` is the metadata that a record must have, such as {"project": "shop"}.
        """
        wanted = browse.Filter.of(kind, category, tag, session, since, until, retired, where)
        return search.search(self._workspace, query, user, wanted, k, history, retriever, min_score)

    def context(
        self,
        query: str,
        *,
        user: str = DEFAULT_USER,
        session: str | None = None,
        max_tokens: int = 800,
        history: Iterable[Message | str] | None = None,
        retriever: str = "full",
        where: Where | None = None,
    ) -> Context:
        """Text for a prompt, within the budget. `history` left out is the session's own. `where` limits every layer."""
        return context.context(self._workspace, query, user, session, max_tokens, history, retriever, where)

    def feedback(
        self,
        query: str,
        *,
        user: str = DEFAULT_USER,
        relevant: Iterable[str] = (),
        irrelevant: Iterable[str] = (),
        history: Iterable[Message | str] | None = None,
        origin: str = "feedback",
    ) -> None:
        """Say which ids a query needed. It holds at once for this query, and teaches `learn` about others.

        A label that is not the user's own has the `origin` "used", "judged" or "generated", and only teaches.
        """
        feedback.feedback(self._workspace, query, user, relevant, irrelevant, history, origin)

    def learn(self, *, user: str | None = None, label: bool = False) -> LearnReport:
        """Train on one user's logged pairs, or on everyone's, and promote the result if it proves better.

        `label=True` first has the LLM write likely questions for facts, and judge memories that were not shown.
        """
        return learn.learn(self._workspace, user, label)

    def rollback(self, *, user: str | None = None) -> bool:
        """Undo the latest promotion for one user, or the latest for everyone. Returns whether there was one."""
        return self._workspace.checkpoints.rollback(user)

    def checkpoint(self, *, user: str = DEFAULT_USER) -> Checkpoint | None:
        """Return the checkpoint that ranks for this user now."""
        return self._workspace.checkpoints.active(user)

    def get(self, id: str, *, user: str = DEFAULT_USER) -> Record:
        """Return a record of any kind, current or retired. Raises NotFoundError."""
        return browse.get(self._workspace.users, id, user)

    def list(
        self,
        *,
        user: str = DEFAULT_USER,
        kind: str | Iterable[str] = "fact",
        category: str | None = None,
        tag: str | None = None,
        session: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        retired: bool = False,
        where: Where | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> builtins.list[Record]:
        """Current records, oldest first. `retired=True` adds the rest."""
        wanted = browse.Filter.of(kind, category, tag, session, since, until, retired, where)
        return browse.select(self._workspace.users, user, wanted, limit, offset)

    def update(
        self,
        id: str,
        *,
        user: str = DEFAULT_USER,
        text: str | None = None,
        category: str | None = None,
        tags: Iterable[str] | None = None,
        importance: float | None = None,
        pinned: bool | None = None,
    ) -> Record:
        """Change a fact. A new text gets a new id and is checked as in `add`; the old fact stays in its history."""
        given: dict[str, Any] = {"category": category, "tags": tags, "importance": importance, "pinned": pinned}
        return facts.update(self._workspace.users, self._workspace.extractor, id, user, text, **given)

    def history(self, id: str, *, user: str = DEFAULT_USER) -> builtins.list[Record]:
        """Every version of a fact, oldest first. Each held from its `at` to its `until`."""
        return browse.history(self._workspace.users, id, user)

    def profile(self, *, user: str = DEFAULT_USER, where: Where | None = None) -> dict[str, Any]:
        """Return the user's name, preferences and habits, as the current facts state them."""
        return browse.profile(self._workspace.users, self._workspace.extractor, user, where)

    def archive(self, *, user: str = DEFAULT_USER, session: str | None = None) -> Archived:
        """Summarise a session and its days; without `session`, every session that was left open."""
        return summaries.archive(self._workspace, user, session)

    def reread(self, *, user: str = DEFAULT_USER, confirm: Callable[[Reread], bool] | None = None) -> Reread:
        """Extract facts from the stored messages again, with no LLM, and return what that would change.

        The changes are made only if `confirm`, which is shown them, returns True.
        """
        return reread.reread(self._workspace.users, self._workspace.extractor.without_llm(), user, confirm)

    def forget(self, id: str, *, user: str = DEFAULT_USER) -> Erased:
        """Erase a record for good, with whatever else reveals it: in messages, other facts and summaries."""
        return erase.forget(self._workspace.users, self._workspace.extractor, erase.Target(id=id), user)

    def forget_session(self, session: str, *, user: str = DEFAULT_USER) -> Erased:
        """Erase a session for good: its messages, its summaries, and the facts that only it stated."""
        return erase.forget(self._workspace.users, self._workspace.extractor, erase.Target(session=session), user)

    def preview_forget(self, id: str | None = None, *, session: str | None = None, user: str = DEFAULT_USER) -> Erasure:
        """Return what `forget` or `forget_session` would do, without changing anything."""
        return erase.preview(self._workspace.users, self._workspace.extractor, erase.Target(id, session), user)

    def forget_user(self, user: str) -> Erased:
        """Erase all that is stored of a user, for good."""
        return erase.forget_user(self._workspace.users, self._workspace.background, user)

    def set_value(
        self, key: str, value: Any, *, user: str = DEFAULT_USER, ttl: float | timedelta | None = None
    ) -> None:
        """Keep a JSON value, for `ttl` seconds or for good."""
        key_values.set_value(self._workspace.users, key, value, user, ttl)

    def get_value(self, key: str, *, user: str = DEFAULT_USER, default: Any = None) -> Any:
        """Return the value stored by `set_value`, or `default` if it is missing or has expired."""
        return key_values.get_value(self._workspace.users, key, user, default)

    def delete_value(self, key: str, *, user: str = DEFAULT_USER) -> bool:
        """Remove a value. Returns whether there was one."""
        return key_values.delete_value(self._workspace.users, key, user)

    def values(self, *, user: str = DEFAULT_USER) -> dict[str, Any]:
        """All of a user's values, by key."""
        return key_values.all_values(self._workspace.users, user)

    def users(self) -> builtins.list[str]:
        """Return the names of the users who have anything stored."""
        return self._workspace.store.users()

    def close(self) -> None:
        """Wait for background work, and close the store."""
        self._workspace.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def workspace_of(memory: Memory) -> Workspace:
    """Return a memory's internals, for the package's own code that needs more than the public methods."""
    return memory._workspace
