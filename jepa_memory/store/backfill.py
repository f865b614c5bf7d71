"""Gives token codes to the records of an older store, a batch at a time. It can stop anywhere, and go on later."""

from collections.abc import Iterator

from jepa_memory.encoders import EncoderSpec
from jepa_memory.store.database import PATIENCE
from jepa_memory.store.migrations import require_known
from jepa_memory.store.reindex import Embed
from jepa_memory.store.rows import RECORD_COLUMNS, codes_column, from_columns
from jepa_memory.store.store import Store
from jepa_memory.store.tables import EVERYONE, Tables

_BATCH = 64  # records: the most work that an interruption loses, or that closing waits for


def records_without_codes(store: Store) -> int:
    with store.database.reading() as connection:
        ((count,),) = connection.execute("SELECT COUNT(*) FROM records WHERE codes IS NULL")
    return int(count)


def backfill(store: Store, spec: EncoderSpec, embed: Embed) -> Iterator[int]:
    """Add the missing codes, yielding each batch's size. No revision is counted: search makes the same codes."""
    while True:
        with store.database.reading() as connection:
            require_known(store.database, connection)
            sql = f"SELECT {RECORD_COLUMNS}, owner FROM records WHERE codes IS NULL LIMIT {_BATCH}"
            rows = list(connection.execute(sql))
        if not rows:
            return
        records = [from_columns(row).record for row in rows]
        codes = [codes_column(each.codes) for each in embed(records)]
        with store.database.writing(PATIENCE, durable=False) as connection:
            require_known(store.database, connection)
            store.require(Tables(store.database, connection, EVERYONE), spec)
            # A record that was redacted meanwhile has new codes, and one that was erased has no row.
            connection.executemany(
                "UPDATE records SET codes = ? WHERE owner = ? AND id = ? AND text = ? AND codes IS NULL",
                ((own, row[-1], each.id, each.text) for own, row, each in zip(codes, rows, records, strict=True)),
            )
        yield len(rows)
