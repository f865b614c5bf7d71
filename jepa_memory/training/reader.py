"""Fine-tunes the small encoder as the reader and the judge at once, and exports what serving runs."""

import logging
import random
import warnings
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from jepa_memory.errors import DownloadError, first_line
from jepa_memory.extraction import network
from jepa_memory.training import reader_examples as columns
from jepa_memory.training.reader_examples import IGNORED, Example

_WARM_UP = 0.06  # of the steps
_HEAD_LR_FACTOR = 10  # times the encoder's learning rate
_BUCKET = 40  # batches whose examples are sorted by length together, to need little padding


class ReaderModel(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        from transformers import AutoModel
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        try:
            bert = AutoModel.from_pretrained(name)
        except OSError as error:
            raise DownloadError(f"Cannot load {name} ({first_line(error)}). Check the connection.") from error
        self.embeddings, self.layers = bert.embeddings, bert.encoder.layer
        # Frozen: most words are not in the data, and must keep their place among those that are.
        self.embeddings.word_embeddings.requires_grad_(False)
        segments = self.embeddings.token_type_embeddings.weight.detach()  # [2, D]
        self.embeddings.token_type_embeddings = nn.Embedding.from_pretrained(
            segments.repeat(network.TYPES // 2, 1), freeze=False
        )
        width = segments.shape[1]
        self.token_head = nn.Linear(width, network.KIND.stop)
        self.pair_head = nn.Sequential(nn.Linear(5 * width, 256), nn.GELU(), nn.Dropout(0.1), nn.Linear(256, 4))

    def forward(self, ids: Tensor, types: Tensor) -> tuple[Tensor, Tensor]:
        """Logits for each token, [B, T, H], and for the pair, [B, 4]. The id 0 is padding."""
        real = (ids != 0).float()  # [B, T]
        states = self.embeddings(input_ids=ids, token_type_ids=types)  # [B, T, D]
        for layer in self.layers:
            states = layer(states, attention_mask=(real[:, None, None] - 1) * 1e4)
        side = (types % 2).float()
        first, second = (_masked_mean(states, real * weights) for weights in (1 - side, side))  # [B, D]
        both = torch.cat([states[:, 0], first, second, (first - second).abs(), first * second], dim=-1)
        return self.token_head(states), self.pair_head(both)


def load_tokenizer(name: str) -> Tokenizer:
    tokenizer = Tokenizer.from_pretrained(name)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _masked_mean(states: Tensor, weights: Tensor) -> Tensor:
    return (states * weights[..., None]).sum(dim=1) / weights.sum(dim=1, keepdim=True)


def fit(
    model: ReaderModel,
    epochs: Sequence[Sequence[Example]],
    batch_size: int,
    lr: float,
    report: Callable[[str, float], None],
) -> None:
    """One pass over each epoch's examples, with a learning rate that rises and then falls to zero."""
    batches = [batch for examples in epochs for batch in _batches(examples, batch_size)]
    if not batches:
        return
    heads = [model.token_head, model.pair_head, model.embeddings.token_type_embeddings]
    fast = {parameter: None for head in heads for parameter in head.parameters()}
    slow = [parameter for parameter in model.parameters() if parameter.requires_grad and parameter not in fast]
    groups = [{"params": slow, "lr": lr}, {"params": list(fast), "lr": lr * _HEAD_LR_FACTOR}]
    optimizer = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (_WARM_UP * len(batches)), 1 - step / len(batches))
    )
    model.train()
    for step, batch in enumerate(batches, 1):
        _loss(model, batch).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        report(f"step {step} of {len(batches)}", step / len(batches))
    model.eval()


def _batches(examples: Sequence[Example], size: int) -> list[list[Example]]:
    """Shuffle the examples into batches that each hold one task, and examples of like length."""
    rng = random.Random(int(torch.randint(2**31, ())))
    batches = []
    for _, group in groupby(sorted(examples, key=lambda example: example.task), lambda example: example.task):
        task = list(group)
        rng.shuffle(task)
        for start in range(0, len(task), size * _BUCKET):
            alike = sorted(task[start : start + size * _BUCKET], key=lambda example: len(example.input.ids))
            batches += [alike[first : first + size] for first in range(0, len(alike), size)]
    rng.shuffle(batches)
    return batches


def _loss(model: ReaderModel, batch: Sequence[Example]) -> Tensor:
    device = model.token_head.weight.device

    def padded(rows: Sequence[object], padding: int = 0) -> Tensor:
        return pad_sequence([torch.as_tensor(row) for row in rows], batch_first=True, padding_value=padding).to(device)

    tokens, pair = model(padded([each.input.ids for each in batch]), padded([each.input.types for each in batch]))
    target = padded([each.target for each in batch], IGNORED)
    if batch[0].task == "turn":
        return _turn_loss(tokens.flatten(0, 1), target.flatten(0, 1))
    if batch[0].task == "tells":
        return functional.binary_cross_entropy_with_logits(pair[:, network.TELLS], target[:, 0].float())
    relations = pair[:, : network.TELLS].log_softmax(dim=-1)
    right = relations.masked_fill(target == 0, -torch.inf).logsumexp(dim=-1)
    return -(0.97 * right + 0.03 * relations.mean(dim=-1)).mean()  # label smoothing


def _turn_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Logits are [N, H] and targets [N, C], for N tokens."""

    def choice(head: slice, column: int) -> Tensor:
        total = functional.cross_entropy(logits[:, head], target[:, column], ignore_index=IGNORED, reduction="sum")
        return total / (target[:, column] != IGNORED).sum().clamp(min=1)

    def binary(head: int | slice, column: int | slice) -> Tensor:
        known = target[:, column] != IGNORED
        scores, wanted = logits[:, head][known], target[:, column][known].float()
        return functional.binary_cross_entropy_with_logits(scores, wanted, reduction="sum") / known.sum().clamp(min=1)

    return (
        2 * choice(network.TAG, columns.TAG)
        + 0.5 * choice(network.KIND, columns.KIND)
        + 0.5 * choice(network.LEAD, columns.LEAD)
        + 2 * binary(network.LAST, columns.LAST)
        + binary(network.VALUE, columns.VALUE)
        + 2 * binary(network.STEM, columns.STEM)
        + 2 * binary(network.FLAG, slice(columns.FIRST_FLAG, None))
    )


def export(model: ReaderModel) -> bytes:
    """The model as ONNX, with 8-bit weights."""
    from onnxruntime.quantization import quantize_dynamic

    sample = tuple(torch.as_tensor(np.array([row])) for row in network.turn_input([2000], [2001, 2002]))
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        full, small = Path(folder) / "full.onnx", Path(folder) / "small.onnx"
        torch.onnx.export(
            model.cpu(),
            sample,
            full,
            input_names=["ids", "types"],
            output_names=["tokens", "pair"],
            dynamic_axes={name: {1: "length"} for name in ("ids", "types", "tokens")},
            dynamo=False,
        )
        # Weights of 7 bits cannot overflow the instructions that older x86 processors multiply them with.
        logging.disable(logging.WARNING)  # it advises preprocessing, which changes nothing here
        quantize_dynamic(full, small, per_channel=True, reduce_range=True)
        logging.disable(logging.NOTSET)
        return small.read_bytes()
