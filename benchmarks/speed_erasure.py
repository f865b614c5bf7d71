"""How long an erasure on SQLite takes, and how long it keeps another user's writes waiting."""

import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from speed_tools import Figure, fill, milliseconds

from jepa_memory import Memory

_READ = 2.0  # seconds for which the reader keeps its snapshot


def forget(folder: Path) -> list[Figure]:
    fill(path := folder / "forget.db", ["others"], 10_000)
    # A second Memory shares only the file with the first, as another process would.
    with Memory(path, llm=None) as memory, Memory(path, llm=None) as other:
        warm_up, first, second = memory.add_many(["I play the oboe", "I keep bees", "I am allergic to figs"])
        memory.forget(warm_up.id)
        size = path.stat().st_size / 1e6
        alone = _beside_writes(other, lambda: memory.forget(first.id))
        with closing(sqlite3.connect(path, check_same_thread=False)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT COUNT(*) FROM users").fetchall()
            threading.Timer(_READ, reader.rollback).start()
            behind = _beside_writes(other, lambda: memory.forget(second.id))
        nothing = _beside_writes(other, lambda: memory.forget_user("nobody"))
    return [
        Figure(f"`forget` in a store of {size:.0f} MB", alone),
        Figure(f"`forget` behind a reader that stays {_READ:.0f} s", behind),
        Figure("`forget_user` with nothing to erase", nothing),
    ]


def _beside_writes(writer: Memory, erase: Callable[[], object]) -> str:
    waits: list[float] = []
    with ThreadPoolExecutor(1) as pool:
        erasing = pool.submit(milliseconds, erase)
        while not (waits and erasing.done()):
            waits.append(milliseconds(writer.set_value, "seen", len(waits), user="ben"))
            time.sleep(0.01)
    return f"{erasing.result():.0f} ms; another user's slowest write {max(waits):.0f} ms"
