"""The losses. Each gives named terms, one value for each query, which are added up and logged one by one."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from jepa_memory.retrieval.predictor import Prediction
from jepa_memory.training.batches import Batch
from jepa_memory.training.models import Model
from jepa_memory.training.recipe import LossSettings

_MASKED = -1e4
_TRUST_TEMPERATURE = 0.6  # the temperature for standardised scores


@dataclass(frozen=True)
class Output:
    """A model's prediction for a batch, and how well each memory fits it, as search would score it."""

    prediction: Prediction[Tensor]
    start: Tensor  # [B, D] where the predicted vector started from
    pooled: Tensor  # [B, N] cosines with the predicted vector
    tokens: Tensor | None  # [B, N] matches with the predicted tokens, where `batch.near`; None if it trusts none

    @classmethod
    def of(cls, model: Model, batch: Batch) -> "Output":
        prediction = model(batch.queries)
        reads_tokens = bool(prediction.trust.any())
        pooled, matched = (batch.memories.new_zeros(batch.own.shape) for _ in range(2))
        for store in batch.stores:
            if reads_tokens:
                tokens, owners = store.tokens(batch.own.device)
            else:
                tokens, owners = batch.memories[:1], None  # a stand-in, since `project` takes tokens
            vectors, tokens = model.project(batch.memories[store.columns], tokens)
            pooled[store.rows, store.columns] = prediction.vector[store.rows] @ vectors.T
            if owners is not None:
                weights = prediction.weights[store.rows]  # [b, T]
                real = weights > 0  # the R tokens that are not padding
                cosines = tokens @ prediction.tokens[store.rows][real].T  # [M, R]
                best = _max_by_memory(cosines, owners, len(store.near))  # [n, R]
                query_of_token = real.nonzero()[:, 0]  # [R]
                by_query = torch.zeros(len(weights), len(best), device=best.device)  # [b, n]
                matched[store.rows, store.near] = by_query.index_add(0, query_of_token, (best * weights[real]).T)
        return cls(prediction, model.start(batch.queries), pooled, matched if reads_tokens else None)

    def scores(self, *, parts_learn: bool = True) -> Tensor:
        """[B, N] `pooled` and `tokens`, interpolated by the trust. Without `parts_learn`, only it gets a gradient."""
        if self.tokens is None:
            return self.pooled
        pooled, tokens = (part if parts_learn else part.detach() for part in (self.pooled, self.tokens))
        return torch.lerp(pooled, tokens, self.prediction.trust[:, None])


def _max_by_memory(cosines: Tensor, owners: Tensor, count: int) -> Tensor:
    """Reduce token cosines [M, R] to [count, R], taking the maximum over each memory's tokens."""
    best = cosines.new_zeros(count, cosines.shape[1])
    return best.scatter_reduce(0, owners[:, None].expand_as(cosines), cosines, "amax", include_self=False)


def listwise(logits: Tensor, positive: Tensor) -> Tensor:
    """Softmax cross-entropy, [B, N] logits to [B]. Each positive competes with the negatives, not other positives."""
    negatives = logits.masked_fill(positive, _MASKED).logsumexp(dim=-1, keepdim=True)
    return (functional.softplus(negatives - logits) * positive).sum(-1) / positive.sum(-1).clamp(min=1)


def info_nce(output: Output, batch: Batch, settings: LossSettings) -> dict[str, Tensor]:
    """Contrast the relevant memories with the user's others: by vector, by tokens, and by their mix."""

    def contrast(scores: Tensor, temperature: float, among: Tensor) -> Tensor:
        logits = scores / temperature + batch.refused * torch.tensor(settings.negative_weight).log()
        return listwise(logits.masked_fill(~among, _MASKED), batch.positive)

    terms = {"pooled": contrast(output.pooled, settings.temperature, batch.own)}
    if output.tokens is not None:
        terms["tokens"] = contrast(output.tokens, settings.token_temperature, batch.near)
        mixed = _standardised(output.scores(parts_learn=False), batch.near)
        terms["trust"] = contrast(mixed, _TRUST_TEMPERATURE, batch.near)
    return terms | pull(output, batch, settings)


def _standardised(scores: Tensor, among: Tensor) -> Tensor:
    """Z-score each row over `among`, so that neither part is trusted merely because its scores lie further apart."""
    count = among.sum(-1, keepdim=True)
    mean = (scores * among).sum(-1, keepdim=True) / count
    centred = (scores - mean) * among
    variance = (centred * centred).sum(-1, keepdim=True) / count
    return centred / (variance + 1e-6).sqrt()


def cosine(output: Output, batch: Batch, settings: LossSettings) -> dict[str, Tensor]:
    """Plain regression onto the target, as in JEPA."""
    parts = {"pooled": output.pooled}
    if output.tokens is not None:
        parts["tokens"] = output.tokens
    terms = {name: ((1 - each) * batch.positive).sum(-1) / batch.positive.sum(-1) for name, each in parts.items()}
    return terms | pull(output, batch, settings)


def pull(output: Output, batch: Batch, settings: LossSettings) -> dict[str, Tensor]:
    """Regularise toward the identity, so that the predictor does not harm kinds of query that it never trained on."""
    prediction = output.prediction
    terms = {"pull": settings.identity_pull * (1 - (prediction.vector * output.start).sum(-1))}
    if output.tokens is not None:
        moved = 1 - (prediction.tokens * batch.queries.tokens).sum(-1)  # [B, T]
        real = batch.queries.rarity > 0
        terms["token_pull"] = settings.token_pull * (moved * real).sum(-1) / real.sum(-1)
    return terms


Loss = Callable[[Output, Batch, LossSettings], dict[str, Tensor]]
LOSSES: dict[str, Loss] = {"infonce": info_nce, "cosine": cosine}
