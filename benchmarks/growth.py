"""How much room a stored record takes: in a SQLite file, in RAM while its user is warm, and in PostgreSQL.

    python benchmarks/growth.py [--users 40] [--db URL]

It stores the bundled personas' facts, with the default encoder. --db names an empty scratch database.
"""

import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from jepa_memory import JepaMemoryError, Memory
from jepa_memory.admin.backup import copy_store
from jepa_memory.datasets.registry import bundled_users
from jepa_memory.store import open_store


def measure(users: int, db: str | None, path: Path) -> None:
    Memory(path, llm=None).close()
    empty = path.stat().st_size
    with Memory(path, llm=None) as memory:
        facts = {}
        for user in bundled_users("personas")[:users]:
            texts = [record.text for record in user.memories]
            facts |= {fact.id: fact.text for fact in memory.add_many(texts, user=user.name)}
            memory.search("What do I like?", user=user.name)
        sizes = {"RAM, by the cache's count": memory._workspace.users.cache.nbytes}
    sizes["SQLite"] = path.stat().st_size - empty
    if db:
        before = postgres_bytes(db)
        with closing(open_store(path)) as store:
            copy_store(store, db)
        sizes["PostgreSQL, with indexes"] = postgres_bytes(db) - before
    print(f"{len(facts):,} facts of {sum(map(len, facts.values())) / len(facts):.0f} characters on average")
    for place, size in sizes.items():
        print(f"{place}: {size / len(facts):,.0f} bytes each")


def postgres_bytes(url: str) -> int:
    with closing(open_store(url)) as store, store.database.reading() as connection:
        ((size,),) = connection.execute("SELECT pg_database_size(current_database())")
    return int(size)


def main(users: int = 40, db: str | None = None) -> None:
    with TemporaryDirectory() as folder:
        try:
            measure(users, db, Path(folder) / "growth.db")
        except JepaMemoryError as error:
            sys.exit(f"Error: {error}")


if __name__ == "__main__":
    app = typer.Typer(pretty_exceptions_enable=False)  # its tracebacks can show the URL
    app.command()(main)
    app()
