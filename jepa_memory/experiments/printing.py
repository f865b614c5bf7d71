"""Reports as tables in the terminal. Users' text is printed as text, never as markup."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from jepa_memory.terminal import counted, one_line, printable, say

_COLUMNS = {"recall@1": "R@1", "recall@3": "R@3", "recall@10": "R@10", "mrr": "MRR", "ndcg@10": "nDCG@10"}


def _cell(value: object) -> str:
    return f"{value:.3f}" if isinstance(value, float) else printable(one_line(str(value), 200))


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for position, name in enumerate(header):
        table.add_column(_cell(name), justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 200
    console.print(f"\n{_cell(title)}", style="bold")
    console.print(table)


@contextmanager
def progress(title: str, *, quiet: bool = False) -> Iterator[Callable[[str, float], None]]:
    """Yields a function to call with the current step and the share that is finished."""
    console = Console(stderr=True)
    columns = TextColumn(title), BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, transient=True, disable=quiet or not console.is_terminal) as bar:
        task = bar.add_task("", total=1)
        yield lambda step, done: bar.update(task, description=step, completed=done)


def signed(gain: dict[str, float]) -> str:
    return f"{gain['mean']:+.3f} [{gain['low']:+.3f}, {gain['high']:+.3f}]"


def show_comparison(title: str, report: dict[str, Any]) -> None:
    metric, gains = report["headline"], report["gains"]
    rows = [
        [name, *(values[each] for each in _COLUMNS), signed(gains[name]["raw"][metric]) if name != "raw" else ""]
        for name, values in report["retrievers"].items()
    ]
    queries, users = counted(report["queries"], "query", "queries"), counted(report["users"], "user")
    pool = counted(round(report["pool"]["size"]), "memory", "memories")
    chance = ["chance", *(report["pool"]["chance"].get(each, "") for each in _COLUMNS), ""]
    show_table(
        f"{title}: {queries}, {users}, {pool} a pool",
        ["", *_COLUMNS.values(), f"{_COLUMNS[metric]} over raw [95%]"],
        [chance, *rows],
    )
    say(f"\nWhat the predictor itself adds to {metric}:")
    pairs = [("predictor", "whitening"), ("predictor", "history"), ("predictor", "tokens"), ("full", "hybrid")]
    for name, base in pairs:
        if base in gains[name]:
            say(f"  {f'{name} over {base}':<26}{signed(gains[name][base][metric])}")


def show_differences(checkpoint: str, report: dict[str, Any]) -> None:
    if comparison := report.get("comparison"):
        gains, names = comparison["retrievers"], ("predictor", "full")
        metrics = (report["headline"], "mrr", "ndcg@10")
        rows = [[_COLUMNS[metric], *(signed(gains[name][metric]) for name in names)] for metric in metrics]
        show_table(f"{checkpoint} over {comparison['baseline']} [95%]", ["", *names], rows)


def show_notices(notices: Iterable[str]) -> None:
    for notice in notices:
        say(f"\n{notice}")


def show_finished(overrides: Iterable[str], notices: Iterable[str]) -> None:
    """One job of a sweep, with its notices under it."""
    say("\n  ".join([" ".join(["Finished", *overrides]), *notices]))


def show_details(report: dict[str, Any]) -> None:
    metric = report["headline"]
    for key, title in [("datasets", "data set"), ("categories", "query category")]:
        if len(report[key]) > 1:
            rows = [
                [name, part["queries"], *(values[metric] for values in part["retrievers"].values())]
                for name, part in report[key].items()
            ]
            show_table(f"{metric} by {title}", ["", "queries", *report["retrievers"]], rows)
    floor = report["floor"]
    if floor and floor["queries"]:
        say(
            f"\nWith the relevance threshold, full recalls nothing for {floor['silent']:.0%} of the {floor['queries']} "
            f"queries\nthat need no memory, and its recall@10 on the others falls by {floor['cost']:.3f}."
        )
    for key, title in [("gained", "Gained most"), ("lost", "Lost most")]:
        if report[key]:
            say(f"\n{title} (rank with raw → with the predictor)")
        for each in report[key][:3]:
            before, after = (each[name] or ">50" for name in ("raw", "predictor"))
            say(f"  {before:>3} → {after:<3} {one_line(each['query'], 66)}")
            say(f"            {one_line(each['memory'], 66)}")
