"""How the time and memory of training and evaluation grow with the pairs."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from speed_tools import Figure, apart, peak_megabytes

from jepa_memory.datasets.dataset import User
from jepa_memory.datasets.registry import bundled_users
from jepa_memory.datasets.splits import Split, split_users
from jepa_memory.encoders import EncoderSpec, load_encoder
from jepa_memory.encoders.cache import cached
from jepa_memory.files import bundled
from jepa_memory.training.corpus import prepare

_USERS = 15
_EPOCHS = 5  # fixed, since stopping early would decide the time


@dataclass(frozen=True)
class Cost:
    pairs: int
    training: float  # seconds
    evaluation: float
    megabytes: float


def growth(_: Path) -> list[Figure]:
    users = bundled_users("personas")
    Random(0).shuffle(users)
    prepare(users, cached(load_encoder(EncoderSpec())))  # encoding is linear, and would hide the rest
    pooled = [replace(user, pool="everyone") for user in users]
    return _compare("More users", users) + _compare("One store, larger too", pooled)


def _compare(shape: str, users: Sequence[User]) -> list[Figure]:
    small, large = (apart(_cost, users[:count], users[-5:]) for count in (_USERS, 10 * _USERS))
    return [
        Figure(
            f"{shape}, {small.pairs:,} to {large.pairs:,} pairs: {name}",
            f"{few:.{digits}f} to {many:.{digits}f} {unit}: {many / few:.1f} times",
        )
        for name, few, many, unit, digits in (
            ("training", small.training, large.training, "s", 2),
            ("evaluation", small.evaluation, large.evaluation, "s", 2),
            ("peak resident", small.megabytes, large.megabytes, "MB", 0),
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

    def run(split: Split) -> tuple[float, float]:
        start = time.perf_counter()
        checkpoint = fit(split, encoder, recipe)
        trained = time.perf_counter()
        build_report(compare(checkpoint, prepare(split.test, encoder, among=[*split.train, *split.validation])))
        return trained - start, time.perf_counter() - trained

    run(split_users(warm_up))  # libraries load much of themselves on first use, which would flatter the ratio
    return Cost(sum(len(user.labelled) for user in users), *run(split_users(users)), peak_megabytes())
