"""The external tier: another index that is searched for context, and that facts are mirrored to."""

import logging
from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from jepa_memory.encoders import Array, EncoderSpec
from jepa_memory.errors import JepaMemoryError
from jepa_memory.records import Hit, Record

MIRRORED = "mirrored"  # the signal of a hit that is the mirror image of a fact
_NOT_ATTACHED = (
    "This store's facts are mirrored to an external tier, which is not attached here. "
    "The erasure will reach it when a Memory with that tier is next opened or uses it."
)

logger = logging.getLogger("jepa_memory")


class NotAttachedError(Exception):
    """An erasure in a store whose facts are mirrored, by a process that lacks the tier."""


@runtime_checkable
class External(Protocol):
    """An external tier.

    One with an `encoder` attribute gets vectors only when that is the store's own, and None otherwise.
    One whose `mirrors` attribute is False is only searched.
    """

    def search(self, query: str, vector: Array | None, *, user: str, k: int) -> list[Hit]:
        """`vector` is the predicted [D] vector, in the encoder's own space."""

    def add(self, records: Sequence[Record], vectors: Array | None, *, user: str) -> None:
        """`vectors` is [N, D]. A record that is already there is replaced."""

    def delete(self, ids: Sequence[str], *, user: str) -> None:
        """Ids that are not there are ignored."""

    def delete_user(self, user: str) -> None: ...


def comparable(external: External, spec: EncoderSpec, vectors: Array) -> Array | None:
    """Return the vectors, or None if the tier uses another encoder."""
    return vectors if getattr(external, "encoder", spec) == spec else None


def attempt(external: External | None, consequence: str, call: Callable[[External], object]) -> list[str]:
    """Call the tier, and return a notice if it fails.

    Another library's message may hold a key, so only the type of its error is quoted.
    """
    if external is None:
        return []
    try:
        call(external)
    except NotAttachedError:
        return [_NOT_ATTACHED]
    except Exception as error:  # each vector store raises its own kinds
        cause = str(error).rstrip(".") if isinstance(error, JepaMemoryError) else type(error).__name__
        notice = f"The external memory failed ({cause}), so {consequence}."
        logger.warning(notice)
        return [notice]
    return []


def mirror(
    external: External | None,
    spec: EncoderSpec,
    user: str,
    added: Sequence[tuple[Record, Array]],
    removed: Sequence[str],
) -> list[str]:
    """Repeat one transaction's changes to facts in the tier. Returns notices."""
    notices = []
    if removed:
        more = " and others" if len(removed) > 5 else ""
        consequence = f"it may still hold {', '.join(removed[:5])}{more}"
        notices += attempt(external, consequence, lambda tier: tier.delete(removed, user=user))
    if added and external is not None:
        facts = [fact for fact, _ in added]
        vectors = comparable(external, spec, np.stack([vector for _, vector in added]))
        notices += attempt(
            external, "new facts were stored here only", lambda tier: tier.add(facts, vectors, user=user)
        )
    return notices
