"""The predictors, in torch. `retrieval.predictor` serves the same weights with NumPy."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from jepa_memory.retrieval.predictor import GATE, TURNS, Predictor
from jepa_memory.training.recipe import ModelSettings


class TurnAttention(nn.Module):
    """Adds the earlier turns to the query: much to "and the second one?", little to a new subject."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.recency = nn.Parameter(torch.zeros(TURNS))
        self.gate = nn.Linear(width + 1, 1)
        start = Predictor.untrained(width).weights
        self.load_state_dict({name.removeprefix("context."): torch.tensor(value) for name, value in start.items()})

    def forward(self, query: Tensor, earlier: Tensor) -> Tensor:
        """[B, D], and [B, TURNS, D] with zeros before the first turn."""
        context = functional.normalize(self.recency.exp() @ earlier, dim=-1)
        gate = self.gate(torch.cat([query, (query * context).sum(-1, keepdim=True)], dim=-1))
        return functional.normalize(query + GATE * gate.exp() * context, dim=-1)


class Residual(nn.Module):
    """The base model: the identity, to which subclasses add a residual that starts at zero."""

    def __init__(self, width: int, settings: ModelSettings) -> None:
        super().__init__()
        self.context = TurnAttention(width) if settings.context else None
        self.dropout = nn.Dropout(settings.dropout)

    def step(self, x: Tensor) -> Tensor:
        return torch.zeros_like(x)

    def forward(self, query: Tensor, earlier: Tensor) -> tuple[Tensor, Tensor]:
        """[B, D] predictions, and the points that they started from."""
        x = self.context(query, earlier) if self.context else query
        return functional.normalize(x + self.step(x), dim=-1), x

    def export(self) -> Predictor:
        return Predictor({name: value.detach().cpu().numpy().copy() for name, value in self.state_dict().items()})


class Linear(Residual):
    def __init__(self, width: int, settings: ModelSettings) -> None:
        super().__init__(width, settings)
        self.linear = _zeros(width, width)

    def step(self, x: Tensor) -> Tensor:
        return self.linear(self.dropout(x))


class MeanShift(Linear):
    """q + shift (mean memory - q). Nothing is learned by gradient."""

    def aim(self, mean: Tensor, shift: float) -> None:
        self.requires_grad_(False)
        self.linear.weight.copy_(-shift * torch.eye(len(mean)))
        self.linear.bias.copy_(shift * mean)


class Mlp(Residual):
    def __init__(self, width: int, settings: ModelSettings) -> None:
        super().__init__(width, settings)
        self.hidden = nn.Linear(width, settings.hidden)
        self.out = _zeros(settings.hidden, width)

    def step(self, x: Tensor) -> Tensor:
        scaled = x * x.shape[-1] ** 0.5  # a unit vector's coordinates, at unit variance
        return self.out(self.dropout(functional.gelu(self.hidden(self.dropout(scaled)), approximate="tanh")))


def _zeros(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


MODELS: dict[str, type[Residual]] = {"identity": Residual, "mean_shift": MeanShift, "linear": Linear, "mlp": Mlp}
