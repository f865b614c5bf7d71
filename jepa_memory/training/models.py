"""The predictors. Each is written once, here: `export` turns it into the ONNX graphs that search runs."""

import io
import warnings
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from jepa_memory.errors import TrainingError, first_line
from jepa_memory.retrieval.predictor import DECAY, GATE, TRUST, Exported, Inputs, Prediction
from jepa_memory.retrieval.query import TURNS
from jepa_memory.training.recipe import ModelSettings

_SKIP = 4  # the input's scale for a linear layer beside an MLP, which sets how fast that layer learns


class TurnAttention(nn.Module):
    """Adds the earlier turns to the query: much to "and the second one?", little to a new subject."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.recency = nn.Parameter(torch.tensor(DECAY).log() * torch.arange(TURNS).flip(0))
        self.gate = zeros(width + 1, 1)

    def forward(self, query: Tensor, earlier: Tensor) -> Tensor:
        """[B, D] and [B, TURNS, D] to [B, D]."""
        context = unit((self.recency.exp()[:, None] * earlier).sum(1))
        gate = self.gate(torch.cat([query, (query * context).sum(-1, keepdim=True)], dim=-1))
        return unit(query + GATE * gate.exp() * context)


class Model(nn.Module):
    """The identity. A subclass overrides `step` for the vector alone, or `forward`, and `project` if it needs to."""

    # Factors of the learning rate, by layer. Weights of order one would hardly move at the usual rate, and the trust
    # must move slowly, since on training pairs the tokens look better than they are.
    rates: ClassVar[dict[str, float]] = {"context": 100, "trust": 0.3}

    def __init__(self, width: int, settings: ModelSettings) -> None:
        super().__init__()
        self.context = TurnAttention(width) if settings.context else None
        self.dropout = nn.Dropout(settings.dropout)

    def start(self, query: Inputs[Tensor]) -> Tensor:
        """[B, D] the query with its earlier turns mixed in. `step` is added to it, and `losses.pull` draws to it."""
        return self.context(query.vector, query.earlier) if self.context else query.vector

    def step(self, x: Tensor) -> Tensor:
        """[B, D] what is added to the start."""
        return torch.zeros_like(x)

    def forward(self, query: Inputs[Tensor]) -> Prediction[Tensor]:
        x = self.start(query)
        return Prediction(unit(x + self.step(x)), query.tokens, shares(query.rarity), torch.zeros_like(x[:, 0]))

    def project(self, vectors: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The memories' side: their vectors [N, D] and all their tokens [M, D], to unit vectors of the same shapes."""
        return vectors, tokens


class Linear(Model):
    def __init__(self, width: int, settings: ModelSettings) -> None:
        super().__init__(width, settings)
        self.linear = zeros(width, width)

    def step(self, x: Tensor) -> Tensor:
        return self.linear(self.dropout(x))


class MeanShift(Linear):
    """q + shift (mean memory - q). Nothing is learned by gradient."""

    def aim(self, mean: Tensor, shift: float) -> None:
        self.requires_grad_(False)
        self.linear.weight.copy_(-shift * torch.eye(len(mean)))
        self.linear.bias.copy_(shift * mean)


class Mlp(Model):
    def __init__(self, width: int, settings: ModelSettings) -> None:
        super().__init__(width, settings)
        self.hidden = nn.Linear(width, settings.hidden)
        self.out = zeros(settings.hidden, width)

    def step(self, x: Tensor) -> Tensor:
        hidden = gelu(self.hidden(self.dropout(scaled(x))))
        return self.out(self.dropout(hidden))


class TokenMlp(nn.Module):
    """Predicts, from each query token and the query's vector, a residual for the token and a log weight."""

    def __init__(self, width: int, settings: ModelSettings) -> None:
        super().__init__()
        self.token = nn.Linear(width, settings.token_hidden)
        self.query = nn.Linear(width, settings.token_hidden, bias=False)
        self.out = zeros(settings.token_hidden, width + 1)
        self.skip = zeros(width, width + 1)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, tokens: Tensor, vector: Tensor) -> Tensor:
        """[B, T, D] and [B, D] to [B, T, D + 1]."""
        hidden = self.token(scaled(tokens)) + self.query(self.dropout(scaled(vector)))[:, None]
        return self.out(self.dropout(gelu(hidden))) + self.skip(_SKIP * tokens)


class Tokens(Mlp):
    """Predicts the memory's vector, a memory token for each query token, and how far to trust the tokens."""

    def __init__(self, width: int, settings: ModelSettings) -> None:
        super().__init__(width, settings)
        # A question about a chat wants its own words back, and a request wants others, so each kind has its own MLP.
        self.for_facts, self.for_messages = TokenMlp(width, settings), TokenMlp(width, settings)
        self.skip = zeros(width, width)
        self.trust = zeros(2 + width, 1)
        of_facts, of_messages = torch.tensor(TRUST).logit()
        self.trust.bias.data[0] = of_facts
        self.trust.weight.data[0, 0] = of_messages - of_facts  # its first input is whether the memories are messages

    def step(self, x: Tensor) -> Tensor:
        return super().step(x) + self.skip(self.dropout(_SKIP * x))

    def forward(self, query: Inputs[Tensor]) -> Prediction[Tensor]:
        tokens = self.dropout(query.tokens)
        is_message = query.store[:, 0]
        facts, messages = (1 - is_message).nonzero()[:, 0], is_message.nonzero()[:, 0]
        for_facts = self.for_facts(tokens[facts], query.vector[facts])
        for_messages = self.for_messages(tokens[messages], query.vector[messages])
        batch_order = torch.cat([facts, messages]).argsort()
        output = torch.cat([for_facts, for_messages])[batch_order]  # [B, T, D + 1]
        return Prediction(
            vector=super().forward(query).vector,
            tokens=unit(query.tokens + output[..., :-1]),
            weights=shares(query.rarity * output[..., -1].exp()),
            trust=self.trust(torch.cat([query.store, scaled(query.vector) / 4], dim=-1)).sigmoid()[:, 0],
        )


MODELS: dict[str, type[Model]] = {
    "tokens": Tokens,
    "mlp": Mlp,
    "linear": Linear,
    "mean_shift": MeanShift,
    "identity": Model,
}


def unit(x: Tensor) -> Tensor:
    return x / (x * x).sum(-1, keepdim=True).clamp(min=1e-24).sqrt()


def scaled(x: Tensor) -> Tensor:
    """Scale a unit vector so that its coordinates have unit variance."""
    return x * int(x.shape[-1]) ** 0.5


def shares(weights: Tensor) -> Tensor:
    return weights / weights.sum(-1, keepdim=True)


def gelu(x: Tensor) -> Tensor:
    return functional.gelu(x, approximate="tanh")


def zeros(inputs: int, outputs: int) -> nn.Linear:
    """A layer that starts at zero, so that training starts from the identity."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def export(model: Model, width: int) -> Exported:
    vector, rows = torch.ones(1, width), torch.ones(1, TURNS, width)
    query = Inputs(vector, rows, rows[:, :3].clone(), torch.ones(1, 3), torch.ones(1, 2))
    graphs = {"predict": _graph(_Predict(model), query, Inputs._fields, {"tokens": 1, "rarity": 1})}
    if type(model).project is not Model.project:
        sample = rows[0, :2].clone(), rows[0]
        graphs["project"] = _graph(_Project(model), sample, ("vectors", "tokens"), {"vectors": 0, "tokens": 0})
    weights = {name: values.detach().cpu().numpy().copy() for name, values in model.state_dict().items()}
    exported = Exported(weights, graphs)
    longer = query._replace(tokens=rows, rarity=torch.ones(1, TURNS))
    try:
        exported(Inputs(*(each[0].numpy() for each in longer)))
    except Exception as error:  # ONNX Runtime's errors share no base
        raise TrainingError(
            f"The exported model fails on a query of another length ({first_line(error)}). Use layers that do not fix "
            "the number of tokens, such as scaled_dot_product_attention in place of nn.MultiheadAttention."
        ) from error
    return exported


class _Predict(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model.cpu().eval()

    def forward(self, *query: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.model(Inputs(*query)))


class _Project(_Predict):
    def forward(self, *memories: Tensor) -> tuple[Tensor, ...]:
        return self.model.project(*memories)


def _graph(module: _Predict, sample: Sequence[Tensor], names: Sequence[str], varying: dict[str, int]) -> bytes:
    """Export a module to ONNX without its weights. They become inputs, named `model.<parameter>`."""
    file = io.BytesIO()
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                module.eval(),
                tuple(sample),
                file,  # type: ignore[arg-type]
                input_names=list(names),
                dynamic_axes={name: {axis: f"{name}_length"} for name, axis in varying.items()},
                export_params=False,
                do_constant_folding=False,
                dynamo=False,
            )
    except RuntimeError as error:
        raise TrainingError(f"The model cannot be exported to ONNX ({first_line(error)}). Use other layers.") from error
    return file.getvalue()
