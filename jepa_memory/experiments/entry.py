"""The train and evaluate commands. Hydra is imported only to run a job, so that help comes at once."""

import sys
import textwrap

from jepa_memory.files import bundled
from jepa_memory.terminal import say

_TRAIN = """\
Usage: jepa-memory train [KEY=VALUE]... [-m]

Train a checkpoint. `python train.py` is the same.

  jepa-memory train out=mine                         on the bundled personas
  jepa-memory train data=file data.path=pairs.csv    on your own pairs
  jepa-memory train -m model=linear,mlp seed=0,1,2   a sweep, ranked in a table
  jepa-memory train experiment=reader out=mine       the fact reader and judge

Settings:
  data.path=FILE   CSV or JSON Lines with query, memory and, optionally, user
  checkpoint=DIR   start from this one: a folder, default or a Hugging Face id
  out=DIR          by default a dated folder under checkpoints/
  select=NAME      what ranks a sweep: predictor (the default), hybrid or full
"""
_EVALUATE = """\
Usage: jepa-memory evaluate [KEY=VALUE]... [-m]

Compare the retrievers on held-out users. `python evaluate.py` is the same.

  jepa-memory evaluate                               the shipped checkpoint
  jepa-memory evaluate checkpoint=mine data=file data.path=pairs.csv
  jepa-memory evaluate data=locomo folds=5           train and test each fold
  jepa-memory evaluate -m checkpoint=default,mine    several, in one table
  jepa-memory evaluate experiment=reader             the fact reader and judge

Settings:
  checkpoint=DIR   a folder that training wrote; by default the shipped one
  baseline=DIR     another checkpoint, for a paired difference with its interval
  folds=N          train and test N folds instead; training settings need this
  out=DIR          for the plots; by default a dated folder under outputs/
  report=FILE      the JSON report; by default report.json in out
"""
_GROUPS = ("data", "encoder", "model", "loss", "ranker", "target", "logger")
_OPTIONS = """
Options:
  -m, --multirun   run every combination of comma-separated values; in parallel
                   with hydra/launcher=joblib hydra.launcher.n_jobs=2
  --cfg job        print every setting, such as trainer.lr, and run nothing
  --hydra-help     Hydra's other options
"""


def train() -> None:
    _main("train", _TRAIN)


def evaluate() -> None:
    _main("evaluate", _EVALUATE)


def _main(command: str, usage: str) -> None:
    if {"-h", "--help"}.isdisjoint(sys.argv):
        from jepa_memory.experiments.launch import launch

        launch(command)
        return
    say(usage, end="")
    for group in _GROUPS:
        choices = ", ".join(sorted(path.stem for path in (bundled("configs") / group).glob("*.yaml")))
        say(textwrap.fill(choices, 80, initial_indent=f"  {group}=".ljust(19), subsequent_indent=" " * 19))
    say(f"{_OPTIONS}\nEach setting is explained in {bundled('configs')}")
