"""Stores a chat turn in two steps: the user's words first, so that an erasure during the reply finds them."""

from collections.abc import Iterable
from dataclasses import replace

from jepa_memory.messages import Message, read_messages
from jepa_memory.records import NO_METADATA, Metadata, Record
from jepa_memory.remember.observe import Observed, extract_later, keep_messages, schedule
from jepa_memory.workspace.workspace import Workspace


class PendingTurn:
    """Create it before recalling, call `begin`, and call `finish` with the reply. Both store with `metadata`."""

    def __init__(self, workspace: Workspace, user: str, metadata: Metadata = NO_METADATA) -> None:
        self._workspace, self._user, self._metadata = workspace, user, metadata
        self._epoch = self._current_epoch()
        self._session: str | None = None
        self._stored = Observed(messages=[])

    def was_erased(self, text: str) -> bool:
        with self._workspace.store.reading(self._user) as tables:
            return tables.was_erased(text)

    def begin(self, messages: Iterable[Message], session: str | None) -> Observed:
        workspace, self._session = self._workspace, session
        given = self._read(messages)
        erased = self._epoch and not self._current_epoch()  # the whole user, since the turn began
        if given and not erased:
            self._stored = keep_messages(workspace.users, workspace.extractor, given, self._user, facts_later=True)
        self._epoch = self._epoch or self._current_epoch()
        return self._stored

    def finish(self, reply: Message | None, *, hidden: bool = False) -> Observed:
        """Extract the facts, and store the reply, unless something was erased that its prompt may have held.

        A `hidden` reply leaves only a hash, by which it is kept out when it is sent again.
        """
        workspace, user = self._workspace, self._user
        # The reply goes in last, so that a session that ends with the user's message shows a turn that may be cut.
        extracted = extract_later(workspace.users, workspace.extractor, self._stored.messages, user)
        steps = [self._stored, extracted]
        if reply:
            given = self._read(reply)
            epoch = "" if hidden else (self._epoch or "")  # no user has the epoch "", so it hides the reply
            steps.append(keep_messages(workspace.users, None, given, user, epoch=epoch))
        schedule(workspace, user, self._session, extracted)
        notices = [*(notice for step in steps for notice in step.notices), *workspace.background.notices(user)]
        messages = [each for step in steps for each in step.messages]
        forgotten = [each for step in steps for each in step.forgotten]
        return replace(extracted, messages=messages, forgotten=forgotten, notices=tuple(notices))

    def _read(self, messages: Message | Iterable[Message]) -> list[Record]:
        return [replace(message, metadata=self._metadata) for message in read_messages(messages, self._session)]

    def _current_epoch(self) -> str | None:
        with self._workspace.store.reading(self._user) as tables:
            return tables.epoch()
