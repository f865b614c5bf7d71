"""The part of a memory that a model's tools reach: one user's records, within the scope that the application pinned."""

from dataclasses import dataclass, replace

from jepa_memory import checks
from jepa_memory.errors import InputError, NotFoundError
from jepa_memory.interfaces.adapters import log_notices
from jepa_memory.memory import Memory
from jepa_memory.messages import read_metadata
from jepa_memory.records import Where, matches, typed
from jepa_memory.remember.erase import Erased


def read_scope(given: object, what: str) -> Where:
    """Validate a scope both as a filter and as metadata, since it serves as each."""
    scope = checks.where(given, what)
    read_metadata(scope)
    return scope


@dataclass(frozen=True)
class Scope:
    memory: Memory
    user: str
    pinned: Where

    def narrowed(self, given: Where | None, what: str) -> Where:
        """The model's metadata or filter, with the pinned keys."""
        own = checks.where(given, what)
        for key, value in self.pinned.items():
            if typed(own.get(key, value)) != typed(value):
                raise InputError(f"The application has fixed {key!r}. Leave it out of {what}.")
        return {**own, **self.pinned}

    def require(self, *ids: str) -> None:
        """Raise for an id outside the scope, with the same error as for one that does not exist."""
        if not self.pinned:
            return
        for id in ids:
            try:
                inside = matches(self.memory.get(id, user=self.user), self.pinned)
            except NotFoundError:
                inside = False
            if not inside:
                raise NotFoundError(f"There is no memory with the id {id!r}. Call recall or list to see the ids.")

    def forget(self, id: str) -> Erased:
        """Erase a memory, unless the erasure would also change records outside the scope."""
        if not self.pinned:
            return self.memory.forget(id, user=self.user)
        self.require(id)
        plan = self.memory.preview_forget(id, user=self.user)
        cut = [self.memory.get(message, user=self.user) for message in plan.passages]
        outside = [record for record in (*plan.records, *plan.restored, *cut) if not matches(record, self.pinned)]
        if any(record.kind != "summary" for record in outside):  # a summary is written again from its messages
            raise InputError(
                "Nothing was erased, because that would change memories outside this scope too. "
                "Tell the user to erase it in the application, or with jepa-memory forget."
            )
        erased = self.memory.forget(id, user=self.user)
        log_notices(erased.notices)  # they name key-values, which belong to no scope
        hidden = {record.id for record in outside}
        return replace(erased, ids=tuple(each for each in erased.ids if each not in hidden), notices=())
