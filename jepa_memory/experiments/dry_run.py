"""Runs a researcher's own model and loss on one batch, so that a mistake in them is named before training starts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from jepa_memory.datasets.dataset import User
from jepa_memory.errors import InputError
from jepa_memory.experiments.settings import Job
from jepa_memory.plugins import choose, is_file, located
from jepa_memory.retrieval.predictor import Prediction
from jepa_memory.training.batches import Batch, Pairs
from jepa_memory.training.corpus import prepare
from jepa_memory.training.losses import LOSSES, Output
from jepa_memory.training.models import MODELS, Model
from jepa_memory.training.recipe import Part

_USERS = 8


def check_custom_parts(job: Job, users: Sequence[User]) -> None:
    if not (is_file(job.model.name) or is_file(job.loss.name)):
        return
    cases = prepare([user for user in users if user.labelled][:_USERS], job.load_encoder())
    pairs = Pairs(cases, job.whitening, torch.device("cpu"))
    if not pairs:
        return  # training says that there are too few
    batch = next(pairs.batches(job.trainer.batch_size, np.random.default_rng(0)))
    with _running("model", job.model):
        output = _predict(job, batch)
    with _running("loss", job.loss):
        _check_loss(job, output, batch)


@contextmanager
def _running(group: str, part: Part) -> Iterator[None]:
    with located(part.name, "Check it against the shapes in docs/extending.md."):
        try:
            yield
        except AttributeError as error:
            if error.obj is not part:
                raise
            key = f"{group}.{error.name}"
            raise InputError(f"{part.name} reads the setting {key}, which is not given. Add +{key}=VALUE.") from error


def _predict(job: Job, batch: Batch) -> Output:
    name, queries = job.model.name, batch.queries
    model = choose(name, MODELS, "Predictor")(batch.memories.shape[1], job.model)
    if not isinstance(model, Model):
        raise InputError(f"{name}: `Predictor` must extend Model, Mlp or Tokens. Import one from jepa_memory.bench.")
    prediction = model(queries)
    if not isinstance(prediction, Prediction):
        raise InputError(f"{name}: `forward` must return a Prediction. To change the vector alone, override `step`.")
    examples = (queries.vector, queries.tokens, queries.rarity, batch.weights)
    for field, found, like in zip(Prediction._fields, prediction, examples, strict=True):
        if found.shape != like.shape:
            raise InputError(f"{name}: its `{field}` has the shape {[*found.shape]}. Make it {[*like.shape]}.")
    return Output.of(model, batch)


def _check_loss(job: Job, output: Output, batch: Batch) -> None:
    name = job.loss.name
    terms = choose(name, LOSSES, "loss")(output, batch, job.loss)
    if not (isinstance(terms, dict) and terms):
        raise InputError(f'{name}: `loss` must return named terms. Return {{"name": values}}.')
    for term, values in terms.items():
        if values.shape != batch.weights.shape:
            raise InputError(
                f"{name}: the term {term!r} has the shape {[*values.shape]}. "
                f"Give one value for each query, here {[*batch.weights.shape]}."
            )
    if output.pooled.requires_grad and not any(values.requires_grad for values in terms.values()):
        raise InputError(f"{name}: no term has a gradient. Compute one from `output`, with no detach() or item().")
