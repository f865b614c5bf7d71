"""Kills a writing process with SIGKILL at random moments, and checks the store after each kill.

    python benchmarks/kills.py [--kills 200] [--db URL]

Half of the kills are timed from the start of an operation, and half from the start of its transaction. After each,
the store must pass `doctor`'s checks, hold every write that ever returned, and hold the interrupted one whole or not
at all. --db names an empty scratch store, which is of no use afterwards.
"""

import itertools
import multiprocessing
import os
import random
import re
import sys
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from tempfile import TemporaryDirectory
from typing import Any

import typer

from jepa_memory import LLM, JepaMemoryError, Memory
from jepa_memory.admin import doctor
from jepa_memory.encoders import EncoderSpec, load_encoder
from jepa_memory.encoders.cache import cached
from jepa_memory.remember import compression
from jepa_memory.store import EVERYONE, is_address, migrations, open_store
from jepa_memory.store.database import Database
from jepa_memory.store.store import connect
from jepa_memory.workspace.checkpoints import shipped

Operation = Callable[[], list[str]]  # returns the ids of the records that it wrote


class Condenser(LLM):
    """Stands in for an LLM, and keeps every word."""

    def __init__(self) -> None:
        """It has no server to name."""

    def json(self, messages: Any, schema: Any) -> dict[str, str]:
        parts = re.split(r"Group (\d+):\n", messages[-1]["content"])[1:]
        return {name: "; ".join(re.findall('"(.*)"', text)) for name, text in zip(parts[::2], parts[1::2], strict=True)}


class Scenario(ABC):
    def __init__(self, memory: Memory, user: str) -> None:
        self.memory, self.user, self.workspace = memory, user, memory._workspace

    @abstractmethod
    def prepare(self, number: int) -> Operation: ...

    @abstractmethod
    def done(self) -> float:
        """How many operations the store holds: a fraction or -1 if it holds part of one."""


class Add(Scenario):
    def prepare(self, number: int) -> Operation:
        texts = [f"Ticket {5 * number + each} is filed" for each in range(5)]
        return lambda: [fact.id for fact in self.memory.add_many(texts, user=self.user)]

    def done(self) -> float:
        return len(self.memory.list(user=self.user)) / 5


class Observe(Scenario):
    """Each operation stores a message and its fact, and retires the fact before."""

    def prepare(self, number: int) -> Operation:
        def observe() -> list[str]:
            message = {"role": "user", "content": f"I live in {('Oslo', 'Rome', 'Porto')[number % 3]}"}
            seen = self.memory.observe([message], user=self.user)
            return [record.id for record in seen.messages + seen.facts]

        return observe

    def done(self) -> float:
        messages, facts = (self.memory.list(user=self.user, kind=kind, retired=True) for kind in ("message", "fact"))
        return len(messages) if len(facts) == len(messages) and len(self.memory.list(user=self.user)) == 1 else -1


class Compression(Scenario):
    """Each operation condenses 30 facts into 5."""

    def prepare(self, number: int) -> Operation:
        lockers = range(30 * (number + 1) if number else 0, 30 * (number + 2))
        facts = self.memory.add_many([f"Locker {locker} is full" for locker in lockers], user=self.user)

        def condense() -> list[str]:
            compression.condense(self.workspace.users, Condenser(), self.user)
            return [fact.id for fact in facts]

        return condense

    def done(self) -> float:
        folded = [source for fact in self.memory.list(user=self.user) for source in fact.sources]
        return len(folded) / 30 if len(folded) == len(set(folded)) else -1


class Promotion(Scenario):
    """Each operation promotes a checkpoint for everyone."""

    def prepare(self, number: int) -> Operation:
        checkpoint = replace(shipped(EncoderSpec()), config={self.user: number + 1})

        def promote() -> list[str]:
            self.workspace.checkpoints.promote(checkpoint, None, self.workspace.now())
            return []

        return promote

    def done(self) -> float:
        checkpoint = self.workspace.checkpoints.active(None)
        return checkpoint.config.get(self.user, 0) if checkpoint else -1


class Migration(Scenario):
    """Each operation applies a made-up migration that adds a table and rewrites every record."""

    def prepare(self, number: int) -> Operation:
        def rewrite(_database: Database, connection: Any) -> None:
            connection.execute(f"CREATE TABLE {self.user}_{number} (id TEXT)")
            connection.execute("UPDATE records SET category = ?", (f"{self.user}_{number}",))

        def migrate() -> list[str]:
            migrations.MIGRATIONS.append(rewrite)
            migrations.migrate(self.workspace.store.database)
            return []

        return migrate

    def done(self) -> float:
        database = self.workspace.store.database
        with database.reading() as connection:
            tables = [name for name in database.table_names(connection) if name.startswith("migration")]
            categories = [category for (category,) in connection.execute("SELECT DISTINCT category FROM records")]
        own = sum(name.startswith(f"{self.user}_") for name in tables)
        whole = categories == [f"{self.user}_{own - 1}"] and len(migrations.MIGRATIONS) == RELEASED + len(tables)
        return own if whole else -1


SCENARIOS = (Add, Observe, Promotion, Migration, Compression)
RELEASED = len(migrations.MIGRATIONS)


def know(format: int) -> None:
    migrations.MIGRATIONS[RELEASED:] = [lambda *_: None] * (format - RELEASED)


def opened(location: str) -> Memory:
    """Once the killed writer's commit has settled, and as a release would that knows the store's migrations."""
    with closing(connect(location)) as database, database.migrating() as connection:
        ((format,),) = connection.execute("SELECT value FROM jepa_memory WHERE name = 'format'")
    know(int(format))
    return Memory(location, llm=None)


def write(kind: type[Scenario], location: str, user: str, format: int, pipe: Connection) -> None:
    know(format)
    # With the vectors cached, the time goes to the store, and so do the kills.
    scenario = kind(Memory(location, llm=None, encoder=cached(load_encoder(EncoderSpec()))), user)
    database = scenario.workspace.store.database

    def announced(begin: Any) -> Any:
        @contextmanager
        def transaction(*arguments: Any) -> Iterator[Any]:
            with begin(*arguments) as connection:
                pipe.send(("transaction", time.monotonic(), []))
                yield connection
            pipe.send(("committed", time.monotonic(), []))

        return transaction

    name = "migrating" if kind is Migration else "writing"
    setattr(database, name, announced(getattr(database, name)))
    for number in itertools.count():
        operation = scenario.prepare(number)
        pipe.send(("operation", time.monotonic(), []))
        ids = operation()
        pipe.send(("returned", time.monotonic(), ids))


def kill(kind: type[Scenario], location: str, user: str, chance: random.Random) -> list[tuple[str, float, list[str]]]:
    """Times the second operation, and kills within that much of the third. Returns what the writer announced."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        ["jepa_memory.memory", "typer"] + ["jepa_memory.store.postgres"] * is_address(location)
    )
    ours, theirs = processes.Pipe(duplex=False)
    writer = processes.Process(target=write, args=(kind, location, user, len(migrations.MIGRATIONS), theirs))
    writer.start()
    theirs.close()
    events = []

    def until(name: str) -> float:
        while True:
            events.append(ours.recv())
            if events[-1][0] == name:
                return float(events[-1][1])

    try:
        until("returned")
        times = {name: until(name) for name in ("operation", "transaction", "committed", "returned")}
        start, end = chance.choice([("operation", "returned"), ("transaction", "committed")])
        until("operation")
        if start == "transaction":
            until(start)
        time.sleep(chance.uniform(0, times[end] - times[start]))
    finally:
        writer.kill()
        writer.join()
    with closing(ours), suppress(EOFError):
        until("the end")
    return events


def faults(kind: type[Scenario], location: str, user: str, returned: int, written: dict[str, set[str]]) -> list[str]:
    with opened(location) as memory:
        store = memory._workspace.store
        doctor.verify(store)
        doctor.verify_promoted(store)
        found = []
        if (done := kind(memory, user).done()) not in (returned, returned + 1):
            found.append(f"{returned} operations returned, and the store holds {done}")
        for owner, ids in written.items():
            with store.reading(owner) as tables:
                if lost := ids - {row.record.id for rows, _ in tables.records(0) for row in rows}:
                    found.append(f"{len(lost)} records of {owner} are lost")
        return found


def run(location: str, kills: int, seed: int) -> int:
    with closing(open_store(location)) as store, store.reading(EVERYONE) as tables:
        if tables.users():
            sys.exit("The store holds memories. Give an empty one.")
    chance, counts, written = random.Random(seed), Counter[tuple[str, str]](), {}
    for number in range(kills):
        kind = SCENARIOS[number * len(SCENARIOS) // kills]
        name = kind.__name__.lower()
        user = f"{name}{number}"
        events = kill(kind, location, user, chance)
        written[user] = {id for _, _, ids in events for id in ids}
        try:
            found = faults(kind, location, user, sum(event[0] == "returned" for event in events), written)
        except JepaMemoryError as error:
            found = [str(error)]
        for fault in found:
            print(f"Kill {number}, in {name}: {fault}")
        counts.update(
            {(name, "kills"): 1, (name, "inside"): events[-1][0] == "transaction", (name, "bad"): bool(found)}
        )
    print("| Operation | Kills | Inside a transaction | Failed checks |\n|---|---|---|---|")
    for name in dict.fromkeys(name for name, _ in counts):
        print(f"| {name} | {counts[name, 'kills']} | {counts[name, 'inside']:d} | {counts[name, 'bad']:d} |")
    return sum(count for (_, what), count in counts.items() if what == "bad")


def main(kills: int = 200, db: str | None = None, seed: int = 0) -> None:
    with TemporaryDirectory() as folder:
        os.environ["JEPA_MEMORY_CACHE"] = folder
        try:
            sys.exit(bool(run(db or f"{folder}/kills.db", kills, seed)))
        except JepaMemoryError as error:
            sys.exit(f"Error: {error}")


if __name__ == "__main__":
    app = typer.Typer(pretty_exceptions_enable=False)  # its tracebacks can show the URL
    app.command()(main)
    app()
