"""A LangGraph store. Each item is a key-value of its user's, and its text is also a fact, by which it is searched."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    get_text_at_path,
)
from langgraph.store.memory import InMemoryStore

from jepa_memory import checks
from jepa_memory.errors import InputError, NotFoundError
from jepa_memory.interfaces.adapters import require_memory
from jepa_memory.memory import Memory, workspace_of
from jepa_memory.records import Record
from jepa_memory.remember import erase, facts
from jepa_memory.remember.key_values import ITEM_PREFIX
from jepa_memory.settings import MAX_K
from jepa_memory.store.digests import digest
from jepa_memory.workspace.state import UserState

_TAG = "langgraph"

# "item": an Item's arguments; "text": what is searched; "fact": the id that says it, or None.
# "borrowed" is true where no item made that fact, so that it is not the store's to change.
# Until a put is finished it also has "replaces": the id of the item's earlier fact, or None if that was borrowed.
Entry = dict[str, Any]


class MemoryStore(BaseStore):
    """The namespace's label at `user_at` names the user. `fields` are the paths in a value that hold its text."""

    def __init__(
        self, memory: Memory, *, user_at: int | None = None, fields: Sequence[str] = ("text", "content", "memory")
    ) -> None:
        self._memory = require_memory(memory)
        if user_at is None:  # both orders are common, and a wrong guess would put everyone in one memory
            raise InputError(
                'Say which label of a namespace is the user: user_at=0 for ("ana", "notes"), '
                'or user_at=1 for ("notes", "ana").'
            )
        self._user_at = checks.count(user_at, "user_at")
        self._fields = checks.names(fields, "fields")
        self._workspace = workspace_of(memory)
        self._locks = self._workspace.store.locks

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return [self._run(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _run(self, op: Op) -> Result:
        if isinstance(op, ListNamespacesOp):
            entries = (entry for user in self._memory.users() for entry in self._entries(user))
            return _in_memory_store(entries).batch([op])[0]
        if isinstance(op, SearchOp):
            return self._search(op, self._user(op.namespace_prefix))
        user, key = self._user(op.namespace), _key(op.namespace, op.key)
        if isinstance(op, GetOp):
            entry = self._entry(key, user)
            return Item(**entry["item"]) if entry else None
        with self._locks.holding(user):  # an item and its fact change together
            old = self._entry(key, user)
            if op.value is not None:
                self._put(op, old, user)
            elif old:
                self._release(_made(old), key, user)  # an erasure takes the item along, in one transaction
                self._memory.delete_value(key, user=user)
        return None

    def _user(self, namespace: tuple[str, ...]) -> str:
        if len(namespace) <= self._user_at:
            raise InputError(f"The namespace names no user. Put the user at position {self._user_at}, or set user_at.")
        return checks.name(namespace[self._user_at], "user")

    def _stored(self, user: str) -> dict[str, Entry]:
        return {key: entry for key, entry in self._memory.values(user=user).items() if key.startswith(ITEM_PREFIX)}

    def _entries(self, user: str) -> list[Entry]:
        stored = self._stored(user)
        ids = {None, *(fact.id for fact in self._memory.list(user=user, retired=True))} if stored else set()
        live = [
            entry if entry["fact"] in ids and not _unfinished(entry) else self._entry(key, user)
            for key, entry in stored.items()
        ]
        return sorted(filter(None, live), key=lambda entry: entry["item"]["created_at"])

    def _fact(self, id: str | None, user: str) -> Record | None:
        with suppress(NotFoundError):
            return self._memory.get(id, user=user) if id else None
        return None

    def _entry(self, key: str, user: str) -> Entry | None:
        """Read an item, first finishing a put that was cut short. If its fact was erased, delete it too."""
        entry: Entry | None = self._memory.get_value(key, user=user)
        if not (_unfinished(entry) or self._lost_its_fact(entry, user)):
            return entry
        with self._locks.holding(user):  # or it might have been overwritten since it was read
            entry = self._memory.get_value(key, user=user)
            if entry and _unfinished(entry):
                with suppress(InputError):  # the item stays, without a fact
                    self._finish(entry, key, user)
                entry = self._memory.get_value(key, user=user)
            if not self._lost_its_fact(entry, user):
                return entry
            self._memory.delete_value(key, user=user)
        return None

    def _lost_its_fact(self, entry: Entry | None, user: str) -> bool:
        return bool(entry and entry["fact"] and not self._fact(entry["fact"], user))

    def _save(self, entry: Entry, user: str) -> None:
        self._memory.set_value(_key(entry["item"]["namespace"], entry["item"]["key"]), entry, user=user)

    def _put(self, op: PutOp, old: Entry | None, user: str) -> None:
        value = dict(op.value or {})
        now = self._workspace.now().isoformat(timespec="microseconds")
        paths = () if op.index is False else (op.index or self._fields)
        text = "\n".join(part for path in paths for part in get_text_at_path(value, path)).strip()
        created = old["item"]["created_at"] if old else now
        item = {"namespace": op.namespace, "key": op.key, "value": value, "created_at": created, "updated_at": now}
        entry: Entry = {"item": item, "text": text, "fact": None}
        before = self._fact(old["fact"], user) if old else None
        if old and before and old["text"] == text:
            return self._save(old | {"item": item}, user)
        entry["replaces"] = _made(old) if old else None
        self._save(entry, user)  # first, so that a value that is refused leaves no fact behind
        self._finish(entry, _key(op.namespace, op.key), user)

    def _finish(self, unfinished: Entry, key: str, user: str) -> None:
        """Bring an item's fact in line with its text. It can be repeated after a kill at any step."""
        entry = dict(unfinished)
        text = entry["text"]
        before = self._fact(entry.pop("replaces"), user)
        earlier = before.id if before else None
        # An update to a known fact would leave that one in place of whatever the earlier text had replaced.
        is_update = bool(text and before) and all(fact.text != text for fact in self._memory.list(user=user))
        try:
            if is_update and before and before.until is None and self._is_own(before.id, key, user):
                fact = self._memory.update(before.id, user=user, text=text)
                if fact.id != earlier and not self._is_new(fact, entry):  # it repeats another, which may stay
                    self._release(earlier, key, user)
            else:
                self._release(earlier, key, user)
                if not text:
                    return self._save(entry, user)
                (fact,) = facts.add(self._workspace, [text], user, None, adopts=False, tags=[_TAG])
        except InputError:  # the text cannot be a fact, however often it is tried
            self._release(earlier, key, user)
            self._save(entry, user)
            raise
        made = self._is_new(fact, entry) or fact.id in (earlier, *map(_made, self._others(key, user)))
        return self._save(entry | {"fact": fact.id, "borrowed": not made}, user)

    def _is_new(self, fact: Record, entry: Entry) -> bool:
        """Whether this put made a fact. The time tells, since after a kill `add` returns it as it does any repeat."""
        began = datetime.fromisoformat(entry["item"]["updated_at"])
        return fact.at is not None and began <= fact.at <= self._workspace.now()

    def _others(self, key: str, user: str) -> list[Entry]:
        return [entry for other, entry in self._stored(user).items() if other != key]

    def _is_own(self, fact: str, key: str, user: str) -> bool:
        """Whether a fact that the store made is stated by no other item, and by no message."""
        shared = any(entry["fact"] == fact for entry in self._others(key, user))
        with self._workspace.users.read(user) as state:
            return not shared and not _is_said(state, fact)

    def _release(self, fact: str | None, key: str, user: str) -> None:
        """Erase a fact that is the item's own, with its earlier wordings. What they replaced is current again."""
        if not fact or not self._fact(fact, user) or not self._is_own(fact, key, user):
            return
        held = {entry["fact"] for entry in self._others(key, user)}
        with self._workspace.users.read(user) as state:
            wordings = [fact]
            for wording in wordings:
                wordings += [id for id in state[wording].sources if id not in held and not _is_said(state, id)]
            spared = frozenset(each.id for each in state.index.records("fact")).difference(wordings)
        # An item that is overwritten or deleted is no reason to erase the user's own mentions of it.
        erase.forget(self._workspace.users, None, erase.Target(id=fact, spared=spared), user)

    def _search(self, op: SearchOp, user: str) -> list[SearchItem]:
        start = checks.count(op.offset, "offset")
        stop = start + checks.count(op.limit, "limit")
        entries = {(tuple(entry["item"]["namespace"]), entry["item"]["key"]): entry for entry in self._entries(user)}
        passing = _in_memory_store(entries.values()).search(op.namespace_prefix, filter=op.filter, limit=len(entries))
        found = sorted((entries[item.namespace, item.key] for item in passing), key=lambda e: e["item"]["created_at"])
        scores = self._scores(op.query, user, {entry["fact"] for entry in found} - {None}, stop) if op.query else {}
        ranks = {id: rank for rank, id in enumerate(scores)}
        found.sort(key=lambda entry: ranks.get(entry["fact"], len(ranks)))
        return [SearchItem(**_arguments(entry), score=scores.get(entry["fact"])) for entry in found[start:stop]]

    def _scores(self, query: str, user: str, ids: set[str], wanted: int) -> dict[str, float]:
        """Score these facts, best first. Other facts take places among the hits, so the search widens as needed."""
        k = wanted
        while True:
            hits = self._memory.search(query, user=user, k=min(k, MAX_K), tag=_TAG, retired=True)
            scores = {hit.id: hit.score for hit in hits if hit.id in ids}
            if len(scores) >= min(wanted, len(ids)) or len(hits) < k:
                return scores
            k *= 8


def _key(namespace: Sequence[str], key: str) -> str:
    return ITEM_PREFIX + digest(*namespace, key)


def _made(entry: Entry) -> str | None:
    """The id of an item's fact, if the store made it."""
    return None if entry.get("borrowed") else entry["fact"]


def _is_said(state: UserState, fact: str) -> bool:
    return any(state[source].kind == "message" for source in state[fact].sources)


def _unfinished(entry: Entry | None) -> bool:
    return entry is not None and "replaces" in entry


def _arguments(entry: Entry) -> dict[str, Any]:
    return entry["item"] | {"namespace": tuple(entry["item"]["namespace"])}


def _in_memory_store(entries: Iterable[Entry]) -> InMemoryStore:
    """Load the entries into LangGraph's own store, which then applies its filters and namespace patterns."""
    store = InMemoryStore()
    store.batch([PutOp(item["namespace"], item["key"], item["value"]) for item in map(_arguments, entries)])
    return store
