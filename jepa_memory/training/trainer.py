"""Fits a predictor: the training loop, and early stopping on the validation users."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.optim.swa_utils import AveragedModel

from jepa_memory.errors import CheckpointError, InputError, TrainingError, first_line
from jepa_memory.plugins import choose
from jepa_memory.retrieval.predictor import Predictor
from jepa_memory.training.batches import Pairs
from jepa_memory.training.losses import LOSSES, Output
from jepa_memory.training.metrics import effective_rank
from jepa_memory.training.models import MODELS, MeanShift, Model, export
from jepa_memory.training.recipe import Recipe


@dataclass(frozen=True)
class Epoch:
    epoch: int  # 0 is the model before training
    loss: float | None
    terms: dict[str, float]  # of the loss
    validation_ndcg: float
    effective_rank: float  # of the validation predictions; it falls toward 1 as they collapse


def choose_device(name: str) -> torch.device:
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"Cannot train on device {name!r} ({first_line(error)}). Use device=auto.") from error
    return device


@contextmanager
def seeded(seed: int, threads: int) -> Iterator[np.random.Generator]:
    """Seed torch and set its thread count, and restore both afterwards."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
            torch.manual_seed(seed)
            yield np.random.default_rng(seed)
    finally:
        torch.set_num_threads(before)


def build(width: int, recipe: Recipe, start: Predictor | None = None) -> Model:
    """Build the recipe's model. With `start`, load those weights, and initialise only the other layers."""
    model = choose(recipe.model.name, MODELS, "Predictor")(width, recipe.model)
    own = model.state_dict()
    weights = {name: torch.tensor(values) for name, values in (start.weights if start else {}).items()}
    if misfits := [name for name, values in weights.items() if name not in own or own[name].shape != values.shape]:
        raise CheckpointError(
            f"The checkpoint's weights {misfits[0]!r} do not fit the model {recipe.model.name}. "
            "Give the model settings that its checkpoint.json has under config."
        )
    model.load_state_dict(weights, strict=False)
    return model


def train(
    pairs: Pairs, width: int, recipe: Recipe, start: Predictor | None = None
) -> Iterator[tuple[Model, dict[str, float]]]:
    """Yield the model before training, then after each epoch with that epoch's loss terms. Run it under `seeded`."""
    model = build(width, recipe, start)
    criterion = choose(recipe.loss.name, LOSSES, "loss")
    if isinstance(model, MeanShift):
        model.aim(pairs.mean_memory(), recipe.model.shift)
    yield model.to(choose_device(recipe.device)).eval(), {}

    settings = recipe.trainer
    random = np.random.default_rng(recipe.seed)
    groups = [
        {"params": [values], "lr": settings.lr * model.rates.get(name.partition(".")[0], 1)}
        for name, values in model.named_parameters()
        if values.requires_grad
    ]
    if not groups:
        return
    optimizer = torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)
    averaged = AveragedModel(model.train(), avg_fn=partial(_average, settings.average))
    for epoch in range(1, settings.epochs + 1):
        means: dict[str, float] = defaultdict(float)
        for batch in pairs.batches(settings.batch_size, random):
            terms = criterion(Output.of(model, batch), batch, recipe.loss)
            loss = torch.stack([term * batch.weights for term in terms.values()]).sum() / settings.batch_size
            if not math.isfinite(loss.item()):
                raise TrainingError(
                    f"The loss turned NaN in epoch {epoch}, so nothing was saved. "
                    "Lower trainer.lr, or raise loss.temperature."
                )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            averaged.update_parameters(model)
            for name, term in terms.items():
                means[name] += term.mean().item() * len(batch.weights) / len(pairs)
        yield cast(Model, averaged.module).eval(), dict(means)


def _average(decay: float, average: Tensor, new: Tensor, steps: Tensor | int) -> Tensor:
    """One step of the weights' moving average. The decay warms up, or a brief run would hardly leave its start."""
    return new.lerp(average, min(decay, int(steps) / (int(steps) + 4)))


def fit_predictor(
    pairs: Pairs,
    validation: Pairs,
    width: int,
    recipe: Recipe,
    on_epoch: Callable[[Epoch], None],
    start: Predictor | None = None,
) -> tuple[Predictor, Epoch]:
    """Train with early stopping. Returns the best predictor and its epoch, which is 0 if training only harms."""
    best: tuple[Model, Epoch] | None = None
    export(build(width, recipe, start), width)  # a model that cannot be served is refused before it is trained
    with seeded(recipe.seed, recipe.trainer.threads):
        for number, (model, terms) in enumerate(train(pairs, width, recipe, start)):
            loss = sum(terms.values()) if terms else None
            epoch = Epoch(number, loss, terms, *_validate(model, validation))
            on_epoch(epoch)
            if best is None or epoch.validation_ndcg > best[1].validation_ndcg:
                best = deepcopy(model), epoch
            if number - best[1].epoch >= recipe.trainer.patience:
                break
    assert best
    return export(best[0], width), best[1]


def fit_for(epochs: int, pairs: Pairs, width: int, recipe: Recipe, start: Predictor | None = None) -> Predictor:
    """A predictor trained for a set number of epochs, with no validation."""
    with seeded(recipe.seed, recipe.trainer.threads):
        for number, (model, _) in enumerate(train(pairs, width, recipe, start)):  # noqa: B007
            if number == epochs:
                break
        return export(model, width)


@torch.no_grad()
def _validate(model: Model, pairs: Pairs) -> tuple[float, float]:
    """nDCG at full depth, which moves more smoothly than recall, and the predictions' effective rank."""
    total = weight = 0.0
    predictions = []
    for batch in pairs.batches(64, np.random.default_rng(0)):
        output = Output.of(model, batch)
        ranked = batch.own if output.tokens is None else batch.near
        order = output.scores().masked_fill(~ranked, -2).argsort(dim=-1, descending=True)
        discount = 1 / torch.log2(torch.arange(order.shape[1], device=order.device) + 2)
        ideal = discount.cumsum(0)[batch.positive.sum(-1) - 1]
        ndcg = (batch.positive.gather(1, order) * discount).sum(-1) / ideal  # [B]
        total += (ndcg * batch.weights).sum().item()
        weight += batch.weights.sum().item()
        predictions.append(output.prediction.vector.cpu().numpy())
    return total / weight, effective_rank(np.concatenate(predictions))
