"""Fits a predictor: the losses, the training loop, and early stopping on the validation users."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jepa_memory.errors import InputError, TrainingError, first_line
from jepa_memory.retrieval.predictor import Predictor
from jepa_memory.training.batches import Batch, Pairs
from jepa_memory.training.metrics import effective_rank
from jepa_memory.training.models import MODELS, MeanShift, Residual
from jepa_memory.training.recipe import LossSettings, Recipe

_CONTEXT_SPEED = 100  # its few weights are of order one, and would hardly move at the MLP's rate


@dataclass(frozen=True)
class Epoch:
    epoch: int  # 0 is the model before training
    loss: float | None
    validation_ndcg: float
    effective_rank: float  # of the validation predictions; it falls toward 1 as they collapse


def listwise(logits: Tensor, positive: Tensor) -> Tensor:
    """[B, N] logits to [B] losses. Each positive competes with the negatives, never with another positive."""
    negatives = logits.masked_fill(positive, -1e4).logsumexp(dim=-1, keepdim=True)
    return (functional.softplus(negatives - logits) * positive).sum(-1) / positive.sum(-1).clamp(min=1)


def info_nce(predicted: Tensor, batch: Batch, settings: LossSettings) -> Tensor:
    logits = predicted @ batch.memories.T / settings.temperature
    return listwise(logits.masked_fill(~batch.own, -1e4), batch.positive)


def cosine(predicted: Tensor, batch: Batch, settings: LossSettings) -> Tensor:
    """Plain regression onto the target, as in JEPA."""
    return ((1 - predicted @ batch.memories.T) * batch.positive).sum(-1) / batch.positive.sum(-1)


def identity_pull(predicted: Tensor, start: Tensor) -> Tensor:
    """Keeps the predictor from harming the kinds of query that it was not trained on."""
    return 1 - (predicted * start).sum(-1)


LOSSES = {"infonce": info_nce, "cosine": cosine}


def choose_device(name: str) -> torch.device:
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"Cannot train on device {name!r} ({first_line(error)}). Use device=auto.") from error
    return device


@contextmanager
def seeded(recipe: Recipe) -> Iterator[np.random.Generator]:
    """Seed torch and set its thread count, and restore both afterwards."""
    threads = torch.get_num_threads()
    torch.set_num_threads(recipe.trainer.threads)
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
            torch.manual_seed(recipe.seed)
            yield np.random.default_rng(recipe.seed)
    finally:
        torch.set_num_threads(threads)


def train(pairs: Pairs, width: int, recipe: Recipe, start: Predictor | None = None) -> Iterator[tuple[Residual, float]]:
    """The model before training, and after each epoch with that epoch's loss. Run it under `seeded`."""
    model = MODELS[recipe.model.name](width, recipe.model)
    if start:
        model.load_state_dict({name: torch.tensor(values) for name, values in start.weights.items()})
    elif isinstance(model, MeanShift):
        model.aim(pairs.mean_memory(), recipe.model.shift)
    yield model.to(choose_device(recipe.device)).eval(), math.nan

    settings, random = recipe.trainer, np.random.default_rng(recipe.seed)
    groups = [
        {"params": [values], "lr": settings.lr * (_CONTEXT_SPEED if name.startswith("context.") else 1)}
        for name, values in model.named_parameters()
        if values.requires_grad
    ]
    if not groups:
        return
    optimizer = torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)
    for epoch in range(1, settings.epochs + 1):
        model.train()
        losses = []
        for batch in pairs.batches(settings.batch_size, random):
            predicted, origin = model(batch.queries, batch.earlier)
            each = LOSSES[recipe.loss.name](predicted, batch, recipe.loss)
            each = each + recipe.loss.identity_pull * identity_pull(predicted, origin)
            loss = (each * batch.weights).sum() / settings.batch_size
            if not math.isfinite(loss.item()):
                raise TrainingError(
                    f"The loss turned NaN in epoch {epoch}, so nothing was saved. "
                    "Lower trainer.lr, or raise loss.temperature."
                )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(each.mean().item())
        yield model.eval(), float(np.mean(losses))


def fit_predictor(
    pairs: Pairs, validation: Pairs, width: int, recipe: Recipe, on_epoch: Callable[[Epoch], None]
) -> tuple[Predictor, Epoch]:
    """The best predictor and its epoch. If training only harms, that is the untrained one."""
    best: tuple[Predictor, Epoch] | None = None
    with seeded(recipe):
        for number, (model, loss) in enumerate(train(pairs, width, recipe)):
            epoch = Epoch(number, loss if number else None, *_validate(model, validation))
            on_epoch(epoch)
            if best is None or epoch.validation_ndcg > best[1].validation_ndcg:
                best = model.export(), epoch
            if number - best[1].epoch >= recipe.trainer.patience:
                break
    return best or (Predictor(), epoch)


def fit_for(epochs: int, pairs: Pairs, width: int, recipe: Recipe, start: Predictor | None = None) -> Predictor:
    """A predictor trained for a set number of epochs, with no validation."""
    with seeded(recipe):
        for number, (model, _) in enumerate(train(pairs, width, recipe, start)):  # noqa: B007
            if number == epochs:
                break
        return model.export()


@torch.no_grad()
def _validate(model: Residual, pairs: Pairs) -> tuple[float, float]:
    """nDCG at full depth, which moves more smoothly than recall, and the predictions' effective rank."""
    total = weight = 0.0
    predictions = []
    for batch in pairs.batches(64, np.random.default_rng(0)):
        predicted, _ = model(batch.queries, batch.earlier)
        order = (predicted @ batch.memories.T).masked_fill(~batch.own, -2).argsort(dim=-1, descending=True)
        discount = 1 / torch.log2(torch.arange(order.shape[1], device=order.device) + 2)
        ideal = discount.cumsum(0)[batch.positive.sum(-1) - 1]
        total += ((batch.positive.gather(1, order) * discount).sum(-1) / ideal * batch.weights).sum().item()
        weight += batch.weights.sum().item()
        predictions.append(predicted.cpu().numpy())
    return total / weight, effective_rank(np.concatenate(predictions))
