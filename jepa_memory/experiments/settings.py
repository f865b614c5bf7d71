"""The settings that every job takes, beyond the training recipe. `configs/` holds their defaults and meanings."""

import os
import re
from pathlib import Path
from typing import Literal, Self

from pydantic import ConfigDict, NonNegativeFloat, field_validator, model_validator

from jepa_memory.datasets.registry import BUNDLED, SETS
from jepa_memory.encoders import Encoder, EncoderSpec, load_encoder
from jepa_memory.encoders.cache import cached
from jepa_memory.plugins import is_file
from jepa_memory.training.recipe import Recipe, Section

FROM_PATH = ("file", "beir", "logs")  # the data sets that are read from data.path


class DataSettings(Section):
    name: str
    split: Literal["unseen", "all", "train", "validation", "test"] | None = None
    path: str | None = None
    distractors: Path | None = None
    weights: dict[str, NonNegativeFloat] = {}  # noqa: RUF012

    @property
    def shares(self) -> dict[str, float]:
        """The sets that are read, each with its share of the loss."""
        return {name: each for name, each in self.weights.items() if each} if self.name == "mix" else {self.name: 1.0}

    @property
    def evaluated(self) -> str:
        """The split to evaluate on. Only a set that never changes can be split by position."""
        return self.split or ("test" if self.name in BUNDLED else "unseen")

    @property
    def title(self) -> str:
        return Path(self.path).name if self.name in ("file", "beir") and self.path else self.name

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        for name in (*self.shares, *self.weights):
            if name not in (*SETS, *FROM_PATH) and not is_file(name):
                raise ValueError(f"there is no data set {name!r}. Choose from {', '.join([*SETS, *FROM_PATH])}")
        if self.path and all(name in SETS for name in self.shares):
            remedy = "data.weights.file=1" if self.name == "mix" else "data=file"
            raise ValueError(f"these sets read no data.path. Add {remedy}")
        return self


class LoggerSettings(Section):
    name: Literal["none", "wandb"]
    project: str = "jepa-memory"
    mode: Literal["online", "offline", "disabled"] | None = None


class Job(Recipe):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    data: DataSettings
    encoder: EncoderSpec
    logger: LoggerSettings
    out: Path
    overrides: list[str]
    sweep: bool

    @field_validator("encoder")
    @classmethod
    def _with_usual_prefixes(cls, spec: EncoderSpec) -> EncoderSpec:
        """Give a bare encoder name the prefixes that `Memory` gives it."""
        return spec if spec.query_prefix or spec.document_prefix else EncoderSpec.named(spec.name)

    @field_validator("out")
    @classmethod
    def _writable(cls, out: Path) -> Path:
        """Refuse a folder that cannot be written to, before the work starts."""
        nearest = next(path for path in (out, *out.parents) if os.path.lexists(path))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise ValueError(f"{nearest} is not a folder that can be written to. Choose another")
        return out

    def load_encoder(self, spec: EncoderSpec | None = None) -> Encoder:
        """Load the encoder behind the disk cache, except for a store's texts, which erasure could not reach there."""
        encoder = load_encoder(spec or self.encoder)
        return encoder if "logs" in self.data.shares else cached(encoder)

    def overridden(self, *groups: str) -> list[str]:
        """The overrides that were typed for these groups of settings."""
        return [each for each in self.overrides if re.match(rf"\W*({'|'.join(groups)})[.=]", each)]

    def recipe(self) -> Recipe:
        return Recipe(**{name: getattr(self, name) for name in Recipe.model_fields})
