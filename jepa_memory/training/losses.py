"""What the predictor minimises. Each loss gives [B], one value for each query."""

from torch import Tensor
from torch.nn import functional

from jepa_memory.training.batches import Batch
from jepa_memory.training.recipe import LossSettings


def listwise(logits: Tensor, positive: Tensor) -> Tensor:
    """[B, N] logits. Each positive competes with the negatives, never with another positive."""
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
