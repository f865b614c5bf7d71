"""Measures speed, and prints a Markdown table.

    python benchmarks/speed.py [ROW ...]

docs/speed.md describes the rows. `mem0` needs the `benchmark` extra, and `users` 2.5 GB of temporary disk.
"""

import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from speed_tools import Figure, apart

from jepa_memory import JepaMemoryError

# By name, so that a process whose memory is measured imports no other row's libraries.
ROWS = {
    "mem0": "speed_locomo.compare",
    "write": "speed_stores.after_write",
    "large": "speed_stores.large_user",
    "users": "speed_stores.many_users",
    "cold": "speed_stores.cold_start",
    "log": "speed_untidy.pasted_log",
    "stream": "speed_untidy.streamed_reply",
    "changes": "speed_untidy.changes",
    "forget": "speed_erasure.forget",
    "training": "speed_training.growth",
}


def measure(row: str) -> list[Figure]:
    module, function = ROWS[row].split(".")
    with TemporaryDirectory() as folder:
        figures: list[Figure] = getattr(import_module(module), function)(Path(folder))
    return figures


def main(rows: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(ROWS)}. Default: all.")] = None) -> None:
    if unknown := [row for row in rows or () if row not in ROWS]:
        sys.exit(f"Error: There is no row {unknown[0]!r}. Choose from {', '.join(ROWS)}.")
    print("| Row | Measure | Figure |\n|---|---|---|", flush=True)
    for row in rows or ROWS:
        try:
            figures = apart(measure, row)
        except JepaMemoryError as error:
            sys.exit(f"Error: {error}")
        for figure in figures:
            print(f"| `{row}` | {figure.measure} | {figure.value} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
