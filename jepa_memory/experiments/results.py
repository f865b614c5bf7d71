"""The results job: runs the studies, and writes each one's table into its place on the results page."""

import re
from pathlib import Path

from jepa_memory.errors import InputError
from jepa_memory.experiments import evaluation
from jepa_memory.experiments.costs import other_models
from jepa_memory.experiments.studies import Studies, Table
from jepa_memory.files import write_atomically
from jepa_memory.retrieval import Checkpoint
from jepa_memory.terminal import say

STUDIES = ("retrievers", "gains", "floor", "variants", "stores", "encoders", "signals", "seeds", "models")


class Settings(evaluation.Settings):
    studies: list[str] | None
    learned: str


def run(job: Settings) -> None:
    if unknown := set(job.studies or ()) - set(STUDIES):
        raise InputError(f"There is no study {min(unknown)!r}. Choose from {', '.join(STUDIES)}.")
    shipped = Checkpoint.load(job.checkpoint)
    studies = Studies(shipped, job.recipe(), job.load_encoder(shipped.encoder))
    for name in job.studies or STUDIES:
        table = other_models(studies, job.load_encoder, job.learned) if name == "encoders" else getattr(studies, name)()
        say(f"\n{name}\n{markdown(table)}")
        _put(job.out / "README.md", name, table)
    say(f"\nWrote {job.out / 'README.md'}")


def _put(path: Path, name: str, table: Table) -> None:
    """Replace the table under the study's mark, or add both at the end."""
    page = path.read_text(encoding="utf-8") if path.is_file() else "# Results\n"
    mark = f"<!-- {name} -->\n"
    if mark not in page:
        page += f"\n{mark}"
    page = re.sub(rf"{mark}(?:\|.*\n)*", lambda _: f"{mark}{markdown(table)}\n", page)
    write_atomically(path, page.encode())


def markdown(table: Table) -> str:
    rule = ["---", *["---:"] * (len(table.header) - 1)]
    rows = [[f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row] for row in table.rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [table.header, rule, *rows])
