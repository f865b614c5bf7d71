"""Recalling and storing within one proxied request's scope."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from jepa_memory.memory import Memory, workspace_of
from jepa_memory.messages import Message, read_messages
from jepa_memory.prompt import Context
from jepa_memory.records import Metadata, Record, Where
from jepa_memory.remember.observe import Observed, extract_later, keep_messages, schedule
from jepa_memory.remember.turn import PendingTurn
from jepa_memory.workspace.workspace import Workspace


class ScopedMemory(Memory):
    """An open memory whose `context` keeps to a scope, and may be unlogged. Other requests are not affected."""

    def __init__(self, memory: Memory, where: Where, *, log: bool) -> None:
        self._workspace = copy.copy(workspace_of(memory))
        self._workspace.log &= log
        self._where = where

    def context(self, query: str, **options: Any) -> Context:
        return super().context(query, where=self._where, **options)


class ScopedTurn(PendingTurn):
    """A turn whose messages, and so its facts, get metadata."""

    def __init__(self, workspace: Workspace, user: str, metadata: Metadata) -> None:
        super().__init__(workspace, user)
        self._metadata = metadata

    def begin(self, messages: Iterable[Message], session: str | None) -> Observed:
        workspace, self._session = self._workspace, session
        given = self._read(messages)
        erased = self._epoch and not self._current_epoch()  # the whole user, since the turn began
        if given and not erased:
            self._stored = keep_messages(workspace.users, workspace.extractor, given, self._user, facts_later=True)
        self._epoch = self._epoch or self._current_epoch()
        return self._stored

    def finish(self, reply: Message | None, *, hidden: bool = False) -> Observed:
        workspace, user = self._workspace, self._user
        seen = extract_later(workspace.users, workspace.extractor, self._stored.messages, user)
        steps = [self._stored, seen]
        if reply:
            epoch = "" if hidden else self._epoch or ""
            steps.append(keep_messages(workspace.users, None, self._read(reply), user, epoch=epoch))
        schedule(workspace, user, self._session, seen)
        notices = [*(notice for step in steps for notice in step.notices), *workspace.background.notices(user)]
        return replace(seen, messages=[each for step in steps for each in step.messages], notices=tuple(notices))

    def _read(self, messages: Message | Iterable[Message]) -> list[Record]:
        return [replace(message, metadata=self._metadata) for message in read_messages(messages, self._session)]
