"""Inputs whose cost must stay in proportion: long pastes, replies full of brackets, and a history told backwards."""

import json
import time
from datetime import date, timedelta
from pathlib import Path
from statistics import median

from speed_tools import Figure, milliseconds

from jepa_memory import Memory
from jepa_memory.interfaces.transfer import import_file
from jepa_memory.prompt.citations import Citations

_ERROR = "ERROR payment gateway refused the connection"
_QUESTION = "What was the payment gateway error in the log?"
_PIECE = 4  # characters that an LLM streams at a time
_CITIES = ("Oslo", "Rome", "Porto", "Leeds", "Kyoto", "Lima", "Cairo")


def pasted_log(folder: Path) -> list[Figure]:
    short, long = (_recall(folder / f"{size}.db", size) for size in (10_000, 100_000))
    return [_growth("`context` that recalls a pasted log, 10 to 100 KB", short, long, "ms")]


def _recall(path: Path, size: int) -> float:
    lines = [f"10:{n // 60 % 60:02}:{n % 60:02} INFO GET /api/orders/{n} took {n % 900} ms" for n in range(size // 40)]
    log = "\n".join(lines)[:size]
    middle = log.index("\n", size // 2)
    with Memory(path, llm=None) as memory:
        memory.observe([{"role": "user", "content": f"{log[:middle]}\n{_ERROR}{log[middle:]}"}], extract=False)
        if _ERROR not in memory.context(_QUESTION).text:
            raise RuntimeError("The log's error was not recalled, so the time would mean nothing.")
        return median(milliseconds(memory.context, _QUESTION) for _ in range(20))


def streamed_reply(_: Path) -> list[Figure]:
    figures = []
    for name, phrase in (("of prose", "A walk by the river is pleasant. "), ("full of `[`", "rows[i] = [[1], [2]]; ")):
        replies = [(phrase * size)[:size] for size in (2_000, 20_000)]
        short, long = (median(milliseconds(_stream, reply) for _ in range(9)) for reply in replies)
        figures.append(_growth(f"Streaming a reply {name}, 2 to 20 KB", short, long, "ms"))
    return figures


def _stream(reply: str) -> str:
    return "".join(Citations().strip(reply[start : start + _PIECE] for start in range(0, len(reply), _PIECE)))


def changes(folder: Path) -> list[Figure]:
    few, many = (_import_backwards(folder, count) for count in (30, 300))
    return [_growth("Changes of one fact, imported newest first, 30 to 300", few, many, "s")]


def _import_backwards(folder: Path, count: int) -> float:
    rows = [
        {"type": "fact", "text": f"I live in {_CITIES[n % len(_CITIES)]}", "at": str(date(2020, 1, 1) + timedelta(n))}
        for n in reversed(range(count))
    ]
    (file := folder / f"{count}.jsonl").write_text("\n".join(map(json.dumps, rows)), "utf-8")
    with Memory(folder / f"{count}.db", llm=None) as memory:
        memory.add_many(["I live in Bern", "I live in Riga"], user="warm-up")  # which loads the models
        start = time.perf_counter()
        import_file(memory, file)
        seconds = time.perf_counter() - start
        if len(memory.list()) != 1:
            raise RuntimeError("The facts did not replace each other, so the time would mean nothing.")
    return seconds


def _growth(measure: str, small: float, large: float, unit: str) -> Figure:
    return Figure(measure, f"{small:.2f} to {large:.2f} {unit}: {large / small:.1f} times")
