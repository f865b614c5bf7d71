"""Ties the scrubbing of a store's files to the transaction that erases."""

from jepa_memory.store.tables import Tables


def note_erasure(tables: Tables) -> None:
    """The note commits with the erasure, so a retry knows whether the files still need scrubbing."""
    tables._database.note_erasure(tables._connection)
