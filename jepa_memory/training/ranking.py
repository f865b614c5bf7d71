"""Fits a ranker: how to weigh the signals, whether a query needs a memory, and the relevance threshold (`floor`)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn import functional

from jepa_memory.encoders import Array
from jepa_memory.errors import InputError, TrainingError
from jepa_memory.retrieval.predictor import Predictor, Weights
from jepa_memory.retrieval.ranker import HIDDEN, PRIORS, Ranker, closest, cues
from jepa_memory.retrieval.scan import Scan
from jepa_memory.retrieval.shortlist import shortlist
from jepa_memory.retrieval.signals import GROUPS, NAMES
from jepa_memory.retrieval.whitening import Whitening
from jepa_memory.training.corpus import Case
from jepa_memory.training.losses import listwise
from jepa_memory.training.recipe import RankerSettings, Recipe
from jepa_memory.training.trainer import seeded

_BATCH = 64
_POINTWISE = 0.1  # this much of a per-memory loss makes the logits comparable across queries and kinds
_MIN_PER_CLASS = 20  # queries that need a memory, and queries that need none, to learn a threshold from
_FLOOR_DEPTH = 10
_INPUT_SCALE = 3**0.5  # a third of the usual penalty; scikit-learn's argument for that differs between its versions
_FALSE_IMPERSONAL = 0.02  # of the validation queries that need a memory, the share that may be classed as impersonal
_CLOSE = 0.95  # a match is close when it beats the best one of this share of the queries that need no memory


@dataclass(frozen=True)
class Example:
    case: Case
    signals: Array  # [C, F]
    positive: NDArray[np.bool_]  # [C]


def examples(cases: Sequence[Case], predictor: Predictor, whitening: Whitening) -> list[Example]:
    """Build the shortlists that search would rank."""
    found = []
    for case in cases:
        scan = Scan(case.index, case.kinds[0], case.query, predictor, whitening)
        masks = {kind: case.eligible(kind) for kind in case.kinds}
        lists = [shortlist(scan.of(kind), mask) for kind, mask in masks.items() if mask.any()]
        accepted = case.label.accepted
        positive = [each.part.records[row].id in accepted for each in lists for row in each.rows.tolist()]
        if positive:
            found.append(Example(case, np.concatenate([each.signals for each in lists]), np.array(positive)))
    return found


class _DeltaLinear(nn.Module):
    """A layer as its starting weights plus a change, which is learned on standardised inputs.

    Weight decay then pulls toward the start, and a signal that the data lacks keeps the weight it came with.
    """

    def __init__(self, start: Weights, name: str, mean: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.weight, self.bias = torch.tensor(start[f"{name}.weight"]), torch.tensor(start[f"{name}.bias"])
        self.mean, self.scale = mean, scale
        self.change = nn.Parameter(torch.zeros_like(self.weight))
        self.shift = nn.Parameter(torch.zeros_like(self.bias))

    def folded(self) -> tuple[Tensor, Tensor]:
        """The weight and bias for raw inputs, with the standardisation folded in."""
        change = self.change * self.scale
        return self.weight + change, self.bias + self.shift - change @ self.mean

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, *self.folded())


class _Network(nn.ModuleDict):
    def __init__(self, start: Ranker, mean: Tensor, scale: Tensor) -> None:
        self.layers = {"linear": _DeltaLinear(start.weights, "linear", mean, scale)}
        if "hidden.weight" in start.weights:
            ones = torch.ones(len(start.weights["hidden.bias"]))
            self.layers["hidden"] = _DeltaLinear(start.weights, "hidden", mean[HIDDEN], scale[HIDDEN])
            self.layers["out"] = _DeltaLinear(start.weights, "out", 0 * ones, ones)
        super().__init__(self.layers)

    def forward(self, signals: Tensor) -> Tensor:
        logits = self["linear"](signals)
        if "hidden" in self:
            hidden = functional.gelu(self["hidden"](signals[..., HIDDEN]), approximate="tanh")
            logits = logits + self["out"](hidden)
        return logits[..., 0]

    @torch.no_grad()
    def keep_priors(self) -> None:
        """Stop the priors' weights from falling: data without feedback cannot say what importance is worth."""
        change = self.layers["linear"].change
        change[:, PRIORS] = change[:, PRIORS].clamp(min=0)

    def export(self) -> dict[str, Array]:
        return {
            f"{name}.{part}": values.detach().numpy()
            for name, layer in self.layers.items()
            for part, values in zip(("weight", "bias"), layer.folded(), strict=True)
        }


def fit_ranker(train: Sequence[Example], recipe: Recipe, start: Ranker | None = None) -> Ranker:
    settings = recipe.ranker
    usable = [each for each in train if each.positive.any() and not each.positive.all()]
    if not usable:
        return start or Ranker.built_in()
    stride = 1 + len(usable) // 2000
    sample = torch.from_numpy(np.concatenate([each.signals for each in usable[::stride]]))
    mean, spread = sample.mean(0), sample.std(0)
    used = _signal_mask(settings)
    scale = torch.where(spread > 1e-6, 1 / spread.clamp(min=0.05), 0) * used
    with seeded(recipe.seed, recipe.trainer.threads) as random:
        start = start or _untrained(settings, mean, scale, used)
        network = _Network(start, mean, scale)
        optimizer = torch.optim.AdamW(network.parameters(), settings.lr, weight_decay=settings.weight_decay, fused=True)
        for epoch in range(settings.epochs):
            optimizer.param_groups[0]["lr"] = settings.lr * (1 - epoch / settings.epochs)
            for signals, positive, real, weights in _batches(usable, random):
                logits = network(signals).masked_fill(~real, -1e4)
                pointwise = functional.binary_cross_entropy_with_logits(logits, positive.float(), reduction="none")
                loss = ((listwise(logits, positive) + _POINTWISE * pointwise.sum(-1)) * weights).sum() / _BATCH
                if not loss.isfinite():
                    raise TrainingError("The ranker's loss turned NaN, so nothing was saved. Lower ranker.lr.")
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                network.keep_priors()
    return Ranker({**start.weights, **network.export()})


def fit_committee(train: Sequence[Example], recipe: Recipe) -> Ranker:
    """Fit a ranker for each of several seeds and average them, since each errs its own way on unfamiliar data."""
    seeds = range(recipe.seed, recipe.seed + recipe.ranker.members)
    return averaged([fit_ranker(train, recipe.model_copy(update={"seed": seed})) for seed in seeds])


def averaged(rankers: Sequence[Ranker]) -> Ranker:
    """Merge rankers into one wider network whose logits are the mean of theirs."""
    parts = {name: [each.weights[name] for each in rankers] for name in rankers[0].weights}
    weights = {
        name: np.concatenate(arrays) if name.startswith("hidden.") else np.mean(arrays, 0)
        for name, arrays in parts.items()
    }
    if "out.weight" in parts:
        weights["out.weight"] = np.concatenate(parts["out.weight"], axis=1) / len(rankers)
    return Ranker(weights)


def _signal_mask(settings: RankerSettings) -> Tensor:
    if unknown := [group for group in settings.without if group not in GROUPS]:
        raise InputError(f"ranker.without: there is no group {unknown[0]!r}. Choose from {', '.join(GROUPS)}.")
    dropped = {name for group in settings.without for name in GROUPS[group]}
    return torch.tensor([float(name not in dropped) for name in NAMES])


def _untrained(settings: RankerSettings, mean: Tensor, scale: Tensor, used: Tensor) -> Ranker:
    weights = {name: torch.tensor(values) for name, values in Ranker.built_in().weights.items()}
    weights["linear.weight"] *= used
    if settings.hidden:
        hidden = torch.randn(settings.hidden, len(HIDDEN)) * scale[HIDDEN] / len(NAMES) ** 0.5
        weights |= {"hidden.weight": hidden, "hidden.bias": -hidden @ mean[HIDDEN]}
        weights |= {"out.weight": torch.zeros(1, settings.hidden), "out.bias": torch.zeros(1)}
    return Ranker({name: values.numpy() for name, values in weights.items()})


def _batches(train: list[Example], random: np.random.Generator) -> Iterator[tuple[Tensor, ...]]:
    order = random.permutation(len(train))
    for first in range(0, len(train), _BATCH):
        batch = [train[position] for position in order[first : first + _BATCH]]
        shape = (len(batch), max(len(each.positive) for each in batch))
        signals = np.zeros((*shape, len(NAMES)), np.float32)
        positive, real = np.zeros((2, *shape), np.bool_)
        for row, each in enumerate(batch):
            size = len(each.positive)
            signals[row, :size] = each.signals
            positive[row, :size] = each.positive
            real[row, :size] = True
        weights = np.array([each.case.weight for each in batch], np.float32)
        yield tuple(map(torch.from_numpy, (signals, positive, real, weights)))


def with_floor(ranker: Ranker, train: Sequence[Example], validation: Sequence[Example], cost: float) -> Ranker:
    """Learn whether a query needs a memory, then set the highest threshold that loses `cost` of validation recall."""
    needs = np.array([bool(each.case.label.relevant) for each in train])
    if min(needs.sum(), (~needs).sum()) < _MIN_PER_CLASS:
        return ranker
    inputs = np.stack(
        [np.append(each.case.query.vector, cues(each.signals, ranker.logits(each.signals))) for each in train]
    )
    model = LogisticRegression(class_weight="balanced", max_iter=1000).fit(inputs * _INPUT_SCALE, needs)
    close = np.quantile([closest(each.signals) for each in train if not each.case.label.relevant], [_CLOSE])
    need = {"need.weight": model.coef_ * _INPUT_SCALE, "need.bias": model.intercept_, "need.close": close}
    labelled = [each for each in validation if each.case.label.relevant]
    need |= _fit_impersonal(train, labelled)
    ranker = Ranker({**ranker.weights, **{name: values.astype(np.float32) for name, values in need.items()}})

    found = []  # the score of each relevant memory that is recalled, and the recall that it brings
    for each in labelled:
        (scores,) = ranker.scores(each.case.query.vector, [each.signals])
        top = np.argsort(-scores)[:_FLOOR_DEPTH]
        share = 1 / len(each.case.label.accepted) / len(labelled)
        found += [(scores[row], share) for row in top if each.positive[row]]
    if not found:
        return ranker
    scores, shares = np.array(sorted(found)).T
    floor = scores[min(np.searchsorted(shares.cumsum(), cost), len(scores) - 1)]
    return Ranker({**ranker.weights, "floor": np.array([floor], np.float32)})


def _fit_impersonal(train: Sequence[Example], labelled: Sequence[Example]) -> dict[str, Array]:
    """Fit a classifier of queries that need no memory. It sees only the query, so no close match can overrule it."""
    vectors = np.stack([each.case.query.vector for each in train])
    held_out = np.stack([each.case.query.vector for each in labelled])
    needs_none = [not each.case.label.relevant for each in train]
    model = LogisticRegression(max_iter=1000).fit(vectors * _INPUT_SCALE, needs_none)
    weight = model.coef_ * _INPUT_SCALE
    return {"impersonal.weight": weight, "impersonal.bias": -np.quantile(held_out @ weight[0], [1 - _FALSE_IMPERSONAL])}
