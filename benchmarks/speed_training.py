"""How the time and memory of training and evaluation grow with the pairs."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from speed_tools import Figure, apart, peak_megabytes

from jepa_memory.encoders import EncoderSpec, load_encoder
from jepa_memory.encoders.cache import cached
from jepa_memory.files import bundled
from jepa_memory.training.corpus import prepare
from jepa_memory.training.data.bundled import bundled_users
from jepa_memory.training.data.dataset import User
from jepa_memory.training.data.splits import split_users

_USERS = 15
_EPOCHS = 5  # fixed, since stopping early would decide the time


@dataclass(frozen=True)
class Cost:
    pairs: int
    training: float  # seconds
    evaluation: float
    megabytes: float  # over what the libraries and the encoder take


def growth(_: Path) -> list[Figure]:
    users = bundled_users("personas")
    Random(0).shuffle(users)
    prepare(users[: 10 * _USERS], cached(load_encoder(EncoderSpec())))  # encoding is linear, and would hide the rest
    small, large = (apart(_cost, users[:count], users[-5:]) for count in (_USERS, 10 * _USERS))
    scale = large.pairs / small.pairs
    return [
        Figure(
            f"{name}, {small.pairs:,} and {large.pairs:,} pairs",
            f"{few:.1f} and {many:.1f} {unit}: {many / few:.1f} times",
            "about tenfold at most",
            many <= 1.1 * scale * few,
        )
        for name, few, many, unit in (
            ("Training", small.training, large.training, "s"),
            ("Evaluation", small.evaluation, large.evaluation, "s"),
            ("Memory of both", max(small.megabytes, 1), large.megabytes, "MB"),
        )
    ]


def _cost(users: Sequence[User], warm_up: Sequence[User]) -> Cost:
    from hydra import compose, initialize_config_dir
    from omegaconf import OmegaConf

    from jepa_memory.experiments.reports import build_report, compare
    from jepa_memory.training.fit import fit
    from jepa_memory.training.recipe import Recipe

    with initialize_config_dir(str(bundled("configs").absolute()), version_base="1.3"):
        config = compose("train", [f"trainer.epochs={_EPOCHS}", f"trainer.patience={_EPOCHS}"])
    recipe, encoder = Recipe.model_validate(OmegaConf.to_container(config)), cached(load_encoder(EncoderSpec()))
    fit(split_users(warm_up), encoder, recipe)  # torch loads much of itself on first use
    split, before, start = split_users(users), peak_megabytes(), time.perf_counter()
    checkpoint = fit(split, encoder, recipe)
    trained = time.perf_counter()
    build_report(compare(checkpoint, prepare(split.test, encoder)))
    pairs = sum(len(user.labelled) for user in users)
    return Cost(pairs, trained - start, time.perf_counter() - trained, peak_megabytes() - before)
