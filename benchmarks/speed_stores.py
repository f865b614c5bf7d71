"""Search as stores grow, right after a write, and from a cold process."""

import os
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from random import Random
from statistics import median

from speed_tools import WARM_UP, Figure, apart, fill, milliseconds, peak_megabytes, questions, samples, spread

from jepa_memory import Memory

_USER = "ana"
_STARTS = 9
_PROJECTS = 4


def after_write(folder: Path) -> list[Figure]:
    fill(path := folder / "write.db", [_USER], 10_000)
    warm, own, foreign = (list[float]() for _ in range(3))
    # A second Memory shares only the file with the first, as another process would.
    with Memory(path, llm=None) as memory, Memory(path, llm=None) as other:
        memory.search(WARM_UP, user=_USER)
        facts = (f"{sample.text} (noted later)" for sample in samples("fact"))
        for text in questions(100):
            warm.append(milliseconds(memory.search, text, user=_USER))
            for writer, times in ((memory, own), (other, foreign)):
                writer.add(next(facts), user=_USER)
                times.append(milliseconds(memory.search, text, user=_USER))
    return [
        Figure("10,000 facts: warm search", spread(warm)),
        _against("10,000 facts: right after a write", own, warm),
        _against("10,000 facts: right after another `Memory`'s write", foreign, warm),
    ]


def large_user(folder: Path) -> list[Figure]:
    figures = []
    for kind in ("fact", "message"):
        apart(fill, path := folder / f"{kind}s.db", [_USER], 100_000, kind, _PROJECTS)
        figures += apart(_search_large, path, kind, questions(200))
    return figures


def _search_large(path: Path, kind: str, texts: Sequence[str]) -> list[Figure]:
    plain, since, where = (list[float]() for _ in range(3))
    with Memory(path, llm=None) as memory:
        search = partial(memory.search, user=_USER, kind=kind)
        first = milliseconds(search, WARM_UP)
        for text in texts:  # in turns, so that all meet the same noise
            plain.append(milliseconds(search, text))
            since.append(milliseconds(search, text, since="2024-06-01"))
            where.append(milliseconds(search, text, where={"project": 0}))
    return [
        Figure(f"100,000 {kind}s: search", spread(plain)),
        _against(f"100,000 {kind}s: search with `since=`", since, plain),
        _against(f"100,000 {kind}s: search with `where=`", where, plain),
        Figure(f"100,000 {kind}s: peak resident", f"{peak_megabytes():.0f} MB"),
        Figure(f"100,000 {kind}s: first search, which loads them", f"{first / 1000:.1f} s"),
    ]


def many_users(folder: Path) -> list[Figure]:
    users = [f"user-{number}" for number in range(10_000)]
    fill(folder / "many.db", users, 100)
    fill(folder / "lone.db", [_USER], 100)
    texts = questions(500)
    lone, first, again = (list[float]() for _ in range(3))
    with Memory(folder / "many.db", llm=None) as crowded, Memory(folder / "lone.db", llm=None) as alone:
        alone.search(WARM_UP, user=_USER)
        asked = list(zip(Random(0).sample(users, len(texts)), texts, strict=True))
        for times in (first, again):
            # Not in turns: the threads that a load leaves spinning would slow the lone user, and flatter the ratio.
            lone += [milliseconds(alone.search, text, user=_USER) for text in texts]
            times += [milliseconds(crowded.search, text, user=user) for user, text in asked]
    return [
        Figure("A lone user of 100 facts: warm search", spread(lone)),
        _against("10,000 such users: a warm one", again, lone),
        _against("10,000 such users: one who must be loaded", first, lone),
    ]


def cold_start(folder: Path) -> list[Figure]:
    fill(path := folder / "cold.db", [_USER], 1000)
    search = _seconds("search", "suggest a snack", "--db", str(path), "--user", _USER)
    usage = _seconds("--help")
    return [
        Figure("`jepa-memory search`, new process, 1,000 facts", f"{search:.2f} s"),
        Figure("`jepa-memory --help`", f"{usage:.2f} s"),
    ]


def _seconds(*arguments: str) -> float:
    """The first start is not counted: it writes the bytecode that an install would have."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-m", "jepa_memory", *arguments]
    times = [
        milliseconds(subprocess.run, command, env=environment, check=True, stdout=subprocess.DEVNULL)
        for _ in range(1 + _STARTS)
    ]
    return median(times[1:]) / 1000


def _against(measure: str, times: Sequence[float], base: Sequence[float]) -> Figure:
    ratio = median(times) / median(base)
    return Figure(measure, f"{spread(times)}: {ratio:.2f} times")
