"""One training run: from a split data set to a checkpoint."""

from collections.abc import Callable, Sequence
from dataclasses import asdict

from jepa_memory.datasets.dataset import crowded, data_fingerprint
from jepa_memory.datasets.seen import seen_in
from jepa_memory.datasets.splits import Split
from jepa_memory.encoders import Encoder
from jepa_memory.errors import InputError
from jepa_memory.retrieval import Checkpoint
from jepa_memory.retrieval.predictor import Predictor
from jepa_memory.retrieval.ranker import Ranker
from jepa_memory.training.batches import Pairs
from jepa_memory.training.corpus import Case, prepare, with_fact_keys
from jepa_memory.training.ranking import Example, examples, fit_committee, with_floor
from jepa_memory.training.recipe import Recipe
from jepa_memory.training.trainer import Epoch, choose_device, fit_for, fit_predictor

Report = Callable[[str, float], None]  # told what is being done, and the share that is finished


def fit(split: Split, encoder: Encoder, recipe: Recipe, report: Report = lambda step, done: None) -> Checkpoint:
    """Train the predictor and then the rankers. The test part is never read."""
    device = choose_device(recipe.device)
    if not (any(user.labelled for user in split.train) and any(user.labelled for user in split.validation)):
        raise InputError(
            "There are too few labelled queries to train and to validate on. "
            "Give at least five, from a data set that is not for testing only."
        )
    report("encoding", 0)
    train = prepare(crowded(split.train, recipe.trainer.crowd), encoder)
    validation = prepare(crowded(split.validation, recipe.trainer.crowd), encoder, among=split.train)
    width = len(train[0].query.vector)
    curve: list[Epoch] = []

    def on_epoch(epoch: Epoch) -> None:
        curve.append(epoch)
        done = 0.2 + 0.5 * epoch.epoch / recipe.trainer.epochs
        report(f"epoch {epoch.epoch}, validation nDCG {epoch.validation_ndcg:.3f}", done)

    pairs = [Pairs(cases, recipe.whitening, device) for cases in (train, validation)]
    predictor, best = fit_predictor(pairs[0], pairs[1], width, recipe, on_epoch)
    rankers = {}
    if recipe.ranker.enabled:
        report("ranker", 0.7)
        if recipe.ranker.fact_keys:
            train = train + with_fact_keys(train, encoder)
        untrained = Predictor.untrained(width)
        rankers = {
            "hybrid": _ranker(examples(train, untrained, recipe.whitening), validation, untrained, recipe),
            "full": _ranker(out_of_fold(train, best.epoch, recipe), validation, predictor, recipe),
        }
    seen = [*split.train, *split.validation]
    return Checkpoint(
        encoder=encoder.spec,
        width=width,
        whitening=recipe.whitening,
        predictor=predictor,
        rankers=rankers,
        config=recipe.model_dump(mode="json"),
        data={
            "fingerprint": data_fingerprint(seen),
            "pairs": len(pairs[0]),
            "seen": " ".join(seen_in(seen)),
            "seen_by_name": True,
        },
        metrics={"best_epoch": best.epoch, "curve": [asdict(epoch) for epoch in curve]},
    )


def out_of_fold(cases: Sequence[Case], epochs: int, recipe: Recipe) -> list[Example]:
    """Shortlists scored by predictors that never saw their user. On its own training pairs a predictor
    looks far better than it is, and a ranker would learn to trust it blindly."""
    folds, width = recipe.ranker.folds, len(cases[0].query.vector)
    by_user = len({id(case.user) for case in cases}) >= folds
    keys = [id(case.user) if by_user else case.label.text for case in cases]
    fold_of = {key: position % folds for position, key in enumerate(dict.fromkeys(keys))}
    found = []
    for fold in range(folds):
        held = [case for case, key in zip(cases, keys, strict=True) if fold_of[key] == fold]
        # A query that is there twice, with fact keys and without, is one pair.
        rest = {id(case.label): case for case, key in zip(cases, keys, strict=True) if fold_of[key] != fold}
        pairs = Pairs(list(rest.values()), recipe.whitening, choose_device(recipe.device))
        predictor = fit_for(epochs, pairs, width, recipe) if pairs else Predictor()
        found += examples(held, predictor, recipe.whitening)
    return found


def _ranker(train: list[Example], validation: list[Case], predictor: Predictor, recipe: Recipe) -> Ranker:
    held = examples(validation, predictor, recipe.whitening)
    return with_floor(fit_committee(train, recipe), train, held, recipe.ranker.floor_cost)
