"""Learning from feedback, on LoCoMo through `Memory`.

`python benchmarks/learning.py feedback` gives feedback on every other question, learns, and tests on the rest.
`python benchmarks/learning.py shuffled` gives `learn` labels that belong to other questions, and counts promotions.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median

import numpy as np
import typer

from jepa_memory import Memory
from jepa_memory.datasets.dataset import Query, User
from jepa_memory.datasets.registry import locomo
from jepa_memory.encoders import load_encoder
from jepa_memory.encoders.cache import cached
from jepa_memory.experiments.replay import store
from jepa_memory.learning.adapt import General, Learner
from jepa_memory.retrieval import Checkpoint
from jepa_memory.training.corpus import prepare
from jepa_memory.training.metrics import interval, recall

app = typer.Typer(help=__doc__, add_completion=False, rich_markup_mode=None)


def recalls(memory: Memory, user: User, queries: tuple[Query, ...]) -> list[float]:
    found = [memory.search(query.text, user=user.name, kind="message", k=10) for query in queries]
    return [recall([hit.id for hit in hits], query.relevant, 10) for hits, query in zip(found, queries, strict=True)]


def stored(memory: Memory, user: User) -> User:
    """The user, with labels that name the stored messages."""
    records = store(memory, user, extract=False)
    return replace(
        user, queries=tuple(replace(q, relevant=tuple(records[id].id for id in q.relevant)) for q in user.queries)
    )


@app.command()
def feedback() -> None:
    with tempfile.TemporaryDirectory() as folder, Memory(Path(folder) / "db", llm=None) as memory:
        users = [stored(memory, user) for user in locomo()]
        shipped = [value for user in users for value in recalls(memory, user, user.queries)]
        print(f"shipped checkpoint, all {len(shipped)} questions: recall@10 {fmean(shipped):.3f}")

        names, fresh = [], []
        for user in users:
            for query in user.queries[::2]:
                memory.feedback(query.text, user=user.name, relevant=query.relevant)
            taught = {id for query in user.queries[::2] for id in query.relevant}
            names += [user.name] * len(user.queries[1::2])
            fresh += [taught.isdisjoint(query.relevant) for query in user.queries[1::2]]

        # The pace of learning was chosen on the second and third of every five conversations.
        untuned = np.isin(names, [user.name for position, user in enumerate(users) if position % 5 not in (1, 2)])
        parts = {
            "other half, all ten users": np.ones(len(names), bool),
            "other half, the six that tuning never saw": untuned,
            "of those, no shared evidence": untuned & np.array(fresh),
        }

        def other_half() -> np.ndarray:
            return np.array([value for user in users for value in recalls(memory, user, user.queries[1::2])])

        before = other_half()  # after the feedback, so that a repeated question's correction is not counted as learning
        for title, owners in [("each user", [user.name for user in users]), ("all users", [None])]:
            seconds, promoted = [], 0
            for owner in owners:
                start = time.perf_counter()
                promoted += memory.learn(user=owner).promoted
                seconds.append(time.perf_counter() - start)
            after = other_half()
            print(f"learn for {title}: {promoted} of {len(owners)} promoted;", end=" ")
            print(f"median {median(seconds):.1f} s, longest {max(seconds):.1f} s")
            for label, rows in parts.items():
                low, high = interval((after - before)[rows], list(np.array(names)[rows]))
                print(f"  {label} ({rows.sum()}): {before[rows].mean():.3f} -> {after[rows].mean():.3f}", end=" ")
                print(f"[{low:+.3f}, {high:+.3f}]")
            for owner in owners:
                memory.rollback(user=owner)


@app.command()
def shuffled(tries: int = 200) -> None:
    shipped = Checkpoint.load("default")
    encoder = cached(load_encoder(shipped.encoder))
    learner = Learner(shipped, General.load(encoder))
    users = [prepare([replace(user, queries=user.queries[::2])], encoder) for user in locomo()]
    promoted = 0
    for attempt in range(tries):
        cases = users[attempt % len(users)]
        donors = [cases[row].label.relevant for row in np.random.default_rng(attempt).permutation(len(cases))]
        wrong = [replace(c, label=replace(c.label, relevant=each)) for c, each in zip(cases, donors, strict=True)]
        promoted += learner.learn(wrong)[1].promoted
    print(f"shuffled labels: {promoted} of {tries} promoted")


if __name__ == "__main__":
    app()
