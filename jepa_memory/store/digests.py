"""The hashes by which a record or a query is known when it comes again, even after it was erased."""

import hashlib
from dataclasses import replace
from datetime import datetime

from jepa_memory.records import Record, in_utc

_LOGGED_TEXT = 2000  # characters of a query or an earlier turn


def digest(*parts: object) -> str:
    written = (str(in_utc(part) if isinstance(part, datetime) else part) for part in parts)
    return hashlib.sha256("\0".join(written).encode()).hexdigest()[:32]


def as_logged(text: str) -> str:
    """Shorten a long text to its start and its end, where the question about a paste stands."""
    return text if len(text) <= _LOGGED_TEXT else text[: _LOGGED_TEXT // 2] + text[-_LOGGED_TEXT // 2 :]


def query_digest(query: str) -> str:
    """Hash a query, ignoring case, spacing and the closing mark."""
    return digest(" ".join(query.casefold().split()).rstrip("?!.？！。 "))


def id_digest(id: str) -> str:
    return digest("id", id)


def mark_digest(mark: str, id: str) -> str:
    """Hash a mark on a record, which outlasts the record."""
    return digest("mark", mark, id)


def withheld_setting(user: str) -> str:
    """The name of the setting that withholds a user's history. Those for single turns start with it."""
    return f"withheld {digest(user)}"


def said(record: Record) -> tuple[object, ...]:
    """Return the parts that identify a record: who said what, and in which scope if any."""
    parts = (record.kind, record.role, record.speaker, record.text)
    return (*parts, record.scope) if record.metadata else parts


def timed_digest(user: str, record: Record) -> str:
    return digest(user, *said(record), "at", record.at)


def session_digest(user: str, record: Record) -> str:
    """Hash a message by its session, for one that came without a time."""
    return digest(user, *said(record), "in", record.session)


def answer_digest(user: str, record: Record, before: Record | None) -> str:
    """Hash a short message with the one before it, without which it says little."""
    return digest(session_digest(user, record), "after", before.text if before else "")


def text_digest(user: str, record: Record) -> str:
    """Hash the text alone, so that no file can bring back an erased fact under another time."""
    return digest(user, record.kind, " ".join(record.text.casefold().split()).rstrip(".!。"))


def stored_digest(user: str, record: Record) -> str:
    """Return the digest to store with a record.

    A system prompt comes again with every request, so it is kept once in each session.
    """
    return session_digest(user, record) if record.role == "system" else timed_digest(user, record)


def erased_digests(user: str, record: Record) -> list[str]:
    """Return every digest of an erased record. That of its text alone keeps it out of files and resent histories."""
    digests = [] if record.kind == "summary" else [timed_digest(user, record), text_digest(user, record)]
    if record.kind == "message":
        digests += [session_digest(user, record), text_digest(user, replace(record, text=as_logged(record.text)))]
    return list(dict.fromkeys(digests))
