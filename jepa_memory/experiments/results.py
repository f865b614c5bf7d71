"""The results page, written whole by one command."""

import re

from jepa_memory.experiments import evaluation, plots
from jepa_memory.experiments.studies import Studies, Table
from jepa_memory.files import write_atomically
from jepa_memory.retrieval import Checkpoint
from jepa_memory.terminal import say

_PAGE = """# Results

`make results` writes this page. It takes about 20 minutes on two cores, and downloads LoCoMo, PrefEval and iKAT.

Recall@k (R@k) is the share of a query's relevant memories in the top k, averaged over the queries that have any.
Brackets hold 95% intervals from a paired bootstrap that resamples users (for PrefEval, topics).
[Training](../training.md) describes the data sets, the splits and the rows.

## The shipped checkpoint

It is trained on the project's model-written data alone. `personas`, `assistant` and `chats` are that data's test users.
The other three are whole public sets that its weights never saw, though the design was chosen with them in view.

{retrievers}

`full` − `hybrid` is what the predictor is worth once every other signal is in.

{gains}

### The floor

`context()` leaves out what scores under a floor, which is set on validation users.

{floor}

### Other ways to search with it

{variants}

### What each group of signals is worth

The shipped predictor, with a single ranker trained again without the group, and without fact keys. The shortlist of
128 is chosen as before. Two trainings of one ranker can differ by a point or two, and by more on iKAT.

{signals}

## Trained on the data set itself

LoCoMo recall@10 over five folds by conversation, with the default settings.

{seeds}

### Models and losses

The `predictor` retriever: on the personas test users, and over five folds of LoCoMo and of PrefEval.

{models}

### Train on one set, test on another

The `predictor` retriever on each set's test part: a fifth of its users, or all of iKAT. That is two conversations of
LoCoMo, so read this table for its pattern.

{transfer}

### Recall against the number of pairs

The `predictor` retriever on the same test parts. With no pairs it is whitening alone.

![Recall against the number of training pairs](pairs.png)

{pairs}
"""


class Settings(evaluation.Settings):
    pass


def run(job: Settings) -> None:
    shipped = Checkpoint.load(job.checkpoint)
    studies = Studies(shipped, job.recipe(), job.load_encoder(shipped.encoder))
    tables: dict[str, Table] = {}
    for name in re.findall(r"\{(\w+)\}", _PAGE):
        tables[name] = getattr(studies, name)()
        say(f"\n{name}\n{markdown(tables[name])}")
    plots.save(plots.recall_against_pairs(tables["pairs"].rows), job.out / "pairs.png")
    page = _PAGE.format_map({name: markdown(table) for name, table in tables.items()})
    write_atomically(job.out / "README.md", page.encode())
    say(f"\nWrote {job.out / 'README.md'}")


def markdown(table: Table) -> str:
    rule = ["---", *["---:"] * (len(table.header) - 1)]
    rows = [[f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row] for row in table.rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [table.header, rule, *rows])
