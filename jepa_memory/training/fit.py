"""One training run: from a split data set to a checkpoint."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jepa_memory.datasets.chat_stores import chat_stores
from jepa_memory.datasets.dataset import crowded, data_fingerprint
from jepa_memory.datasets.seen import seen_in
from jepa_memory.datasets.splits import Split
from jepa_memory.encoders import Encoder, EncoderSpec
from jepa_memory.errors import InputError
from jepa_memory.retrieval import Checkpoint
from jepa_memory.retrieval.predictor import Predictor, Untrained
from jepa_memory.retrieval.ranker import Ranker
from jepa_memory.training.batches import Pairs
from jepa_memory.training.corpus import Case, prepare, with_fact_keys
from jepa_memory.training.ranking import Example, examples, fit_committee, fit_ranker, with_floor
from jepa_memory.training.recipe import Recipe
from jepa_memory.training.target_encoder import fit_encoder
from jepa_memory.training.trainer import Epoch, choose_device, fit_for, fit_predictor

Report = Callable[[str, float], None]  # told what is being done, and the share that is finished


@dataclass(frozen=True)
class Watcher:
    report: Report = lambda step, done: None
    log: Callable[[Mapping[str, Any]], None] = lambda values: None  # told each epoch's figures


def fit_with_target(
    split: Split,
    load: Callable[[EncoderSpec], Encoder],
    spec: EncoderSpec,
    recipe: Recipe,
    folder: Path,
    watcher: Watcher,
    start: Checkpoint | None = None,
) -> Checkpoint:
    """Fine-tune the target encoder if the recipe says so, saving it under `folder`, and then run `fit`."""
    _require_pairs(split)
    if not recipe.target.lr:
        checkpoint = fit(split, load(spec), recipe, watcher, start)
        return replace(checkpoint, carries_encoder=bool(start and start.carries_encoder))
    spec, ranks = fit_encoder(split, spec, recipe, folder, watcher.report)
    checkpoint = fit(split, load(spec), recipe, watcher, start)
    return replace(checkpoint, carries_encoder=True, metrics={**checkpoint.metrics, "encoder_ranks": ranks})


def _require_pairs(split: Split) -> None:
    if not (any(user.labelled for user in split.train) and any(user.labelled for user in split.validation)):
        raise InputError(
            "There are too few labelled queries to train and to validate on. "
            "Give at least five, from a data set that is not for testing only."
        )


def fit(
    split: Split, encoder: Encoder, recipe: Recipe, watcher: Watcher | None = None, start: Checkpoint | None = None
) -> Checkpoint:
    """Train the predictor and then the rankers, from `start` if there is one. The test part is never read."""
    _require_pairs(split)
    device = choose_device(recipe.device)
    watcher = watcher or Watcher()
    report = watcher.report
    initial = start.predictor if start else None
    report("encoding", 0)
    train_users = crowded(split.train, recipe.trainer.crowd)
    validation_users = crowded(split.validation, recipe.trainer.crowd)
    train = prepare(train_users, encoder)
    validation = prepare(validation_users, encoder, among=split.train)
    width = len(train[0].query.vector)
    curve: list[Epoch] = []

    def on_epoch(epoch: Epoch) -> None:
        curve.append(epoch)
        watcher.log(asdict(epoch))
        done = 0.2 + 0.5 * epoch.epoch / recipe.trainer.epochs
        report(f"epoch {epoch.epoch}, validation nDCG {epoch.validation_ndcg:.3f}", done)

    train_pairs = Pairs(train, recipe.whitening, device)
    validation_pairs = Pairs(validation, recipe.whitening, device)
    predictor, best = fit_predictor(train_pairs, validation_pairs, width, recipe, on_epoch, initial)
    rankers = dict(start.rankers) if start else {}
    if recipe.ranker.enabled:
        report("ranker", 0.7)
        copies = with_fact_keys(train, encoder) if recipe.ranker.fact_keys else []
        copies += prepare(chat_stores(train_users, recipe.ranker.chat_stores), encoder)
        validation += prepare(chat_stores(validation_users, recipe.ranker.chat_stores), encoder)
        shortlists = {
            "hybrid": (Untrained(), examples(train + copies, Untrained(), recipe.whitening)),
            "full": (predictor, out_of_fold(train, best.epoch, recipe, initial, copies)),
        }
        for name, (its_predictor, train_examples) in shortlists.items():
            if name in rankers:
                ranker = fit_ranker(train_examples, recipe, rankers[name])
            else:
                ranker = fit_committee(train_examples, recipe)
            if name == "full" and recipe.ranker.lean and "tokens" not in recipe.ranker.without:
                ranker = Ranker({**ranker.weights, "lean": np.array([recipe.ranker.lean], np.float32)})
            validation_examples = examples(validation, its_predictor, recipe.whitening)
            rankers[name] = with_floor(ranker, train_examples, validation_examples, recipe.ranker.floor_cost)
    seen = [*split.train, *split.validation]
    earlier = start.data.get("seen", "").split() if start else []
    return Checkpoint(
        encoder=encoder.spec,
        width=width,
        whitening=recipe.whitening,
        predictor=predictor,
        rankers=rankers,
        config=recipe.model_dump(mode="json"),
        data={
            "fingerprint": data_fingerprint(seen),
            "pairs": len(train_pairs),
            "seen": " ".join(dict.fromkeys([*earlier, *seen_in(seen)])),
            "seen_by_name": not start or bool(start.data.get("seen_by_name")),
        },
        metrics={"best_epoch": best.epoch, "curve": [asdict(epoch) for epoch in curve]},
    )


def out_of_fold(
    cases: Sequence[Case], epochs: int, recipe: Recipe, start: Predictor | None = None, copies: Sequence[Case] = ()
) -> list[Example]:
    """Build shortlists by cross-fitting: each is scored by a predictor that was not trained on its fold.

    On its own training pairs a predictor looks far better than it is, and a ranker would learn to trust it blindly.
    `copies` put the same users' queries to other stores. They get shortlists too, but no predictor trains on them.
    """
    folds, width = recipe.ranker.folds, len(cases[0].query.vector)
    by_user = len({id(case.user) for case in cases}) >= folds

    def key(case: Case) -> Hashable:
        return (case.user.source, case.user.name) if by_user else case.label.text

    fold_of = {each: position % folds for position, each in enumerate(dict.fromkeys(map(key, cases)))}
    found = []
    for fold in range(folds):
        rest = [case for case in cases if fold_of[key(case)] != fold]
        held = [case for case in (*cases, *copies) if fold_of[key(case)] == fold]
        pairs = Pairs(rest, recipe.whitening, choose_device(recipe.device))
        predictor = fit_for(epochs, pairs, width, recipe, start) if pairs else (start or Predictor())
        found += examples(held, predictor, recipe.whitening)
    return found
