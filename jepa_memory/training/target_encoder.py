"""Lets the target encoder learn, as VL-JEPA does: it is fine-tuned on the queries' side and the memories' at once."""

import hashlib
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
import torch
from torch import Tensor

from jepa_memory.datasets.dataset import User
from jepa_memory.datasets.splits import Split
from jepa_memory.encoders import EncoderSpec
from jepa_memory.encoders.transformer import TransformerEncoder
from jepa_memory.errors import TrainingError
from jepa_memory.training.losses import listwise
from jepa_memory.training.metrics import effective_rank
from jepa_memory.training.models import unit
from jepa_memory.training.recipe import Recipe
from jepa_memory.training.trainer import choose_device, seeded

_USERS = 3  # in a step. Their memories are each other's negatives too
_QUERIES, _MEMORIES = 24, 32  # of each user, at most
_TEMPERATURE = 0.05
_WARM_UP = 0.1  # of the steps
_CHECKS = 5  # for collapse, in a run
_PROBE_SIZE = 500  # validation memories
_COLLAPSE = 0.5  # of the effective rank before training
_BUCKET = 32  # texts of like length that are encoded together, to need little padding


def fit_encoder(
    split: Split, spec: EncoderSpec, recipe: Recipe, parent: Path, report: Callable[[str, float], None]
) -> tuple[EncoderSpec, list[float]]:
    """Fine-tune the encoder and save it under `parent`. Returns its spec, and its effective rank at each check."""
    settings = recipe.target
    users = [user for user in split.train if user.labelled]
    model = TransformerEncoder(spec).model.to(choose_device(recipe.device))
    original = {name: values.clone() for name, values in model.state_dict().items()}
    # Word embeddings stay frozen: most words are not in the data, and must keep their place among those that are.
    weights = [values for name, values in model.named_parameters() if "word_embeddings" not in name]
    model.requires_grad_(False)
    optimizer = torch.optim.AdamW([values.requires_grad_() for values in weights], settings.lr, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (_WARM_UP * settings.steps), 1 - step / settings.steps)
    )
    probe_texts = [spec.document_prefix + each.document for user in split.validation for each in user.memories]
    probe_texts = probe_texts[:: 1 + len(probe_texts) // _PROBE_SIZE]
    ranks = [_rank(model, probe_texts)]
    user_weights = np.array([user.weight * len(user.labelled) for user in users])
    with seeded(recipe.seed, torch.get_num_threads()) as random:
        for step in range(1, settings.steps + 1):
            probabilities = user_weights / user_weights.sum()
            chosen = random.choice(len(users), min(_USERS, len(users)), replace=False, p=probabilities)
            _loss(model.train(), spec, [users[place] for place in chosen], random).backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            report(f"encoder, step {step} of {settings.steps}", step / settings.steps)
            if step % math.ceil(settings.steps / _CHECKS) == 0:
                ranks.append(_rank(model, probe_texts))
            if ranks[-1] < _COLLAPSE * ranks[0]:
                raise TrainingError(
                    "The encoder collapsed onto a few directions, so nothing was saved. Lower target.lr."
                )
    trained = model.state_dict().items()
    model.load_state_dict({name: original[name] + settings.share * (new - original[name]) for name, new in trained})
    return EncoderSpec(str(_save(model, parent)), spec.query_prefix, spec.document_prefix), ranks


def _loss(model: Any, spec: EncoderSpec, users: Sequence[User], random: np.random.Generator) -> Tensor:
    asked, stored, answers = [], [], []
    for user in users:
        queries = [user.labelled[place] for place in random.permutation(len(user.labelled))[:_QUERIES]]
        documents = {memory.id: spec.document_prefix + memory.document for memory in user.memories}
        own = [{documents[id] for id in query.relevant} for query in queries]
        needed = sorted(set().union(*own))
        others = random.permutation(sorted(set(documents.values()) - set(needed))).tolist()
        stored += needed + others[: max(_MEMORIES - len(needed), 0)]
        asked += [spec.query_prefix + query.text for query in queries]
        answers += own
    vectors = _encode(model, asked + stored)
    positive = torch.tensor([[text in own for text in stored] for own in answers], device=vectors.device)
    logits = vectors[: len(asked)] @ vectors[len(asked) :].T / _TEMPERATURE
    return listwise(logits, positive).mean()


def _encode(model: Any, texts: Sequence[str]) -> Tensor:
    order = np.argsort([len(text) for text in texts], kind="stable")
    vectors = []
    for start in range(0, len(texts), _BUCKET):
        tokens = model.tokenizer(
            [texts[row] for row in order[start : start + _BUCKET]],
            padding=True,
            truncation=True,
            max_length=model.max_seq_length,
            return_tensors="pt",
        )
        vectors.append(model(dict(tokens.to(model.device)))["sentence_embedding"])
    return unit(torch.cat(vectors)[torch.from_numpy(np.argsort(order))])


@torch.no_grad()
def _rank(model: Any, texts: Sequence[str]) -> float:
    return effective_rank(_encode(model.eval(), texts).cpu().numpy())


def _save(model: Any, parent: Path) -> Path:
    """Save the model in a folder named by a hash of its weights, so that no store mistakes it for another encoder."""
    digest = hashlib.sha256(b"".join(values.cpu().numpy().tobytes() for values in model.state_dict().values()))
    folder = parent.resolve() / f"encoder-{digest.hexdigest()[:12]}"
    if not folder.exists():
        parent.mkdir(parents=True, exist_ok=True)
        partial = mkdtemp(prefix="partial-", dir=parent)
        model.save(partial, create_model_card=False)
        Path(partial).rename(folder)
    return folder
