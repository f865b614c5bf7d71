"""The settings that every job takes, beyond the training recipe. `configs/` holds their defaults and meanings."""

from pathlib import Path
from typing import Literal

from pydantic import NonNegativeFloat, field_validator

from jepa_memory.encoders import Encoder, EncoderSpec, load_encoder
from jepa_memory.encoders.cache import cached
from jepa_memory.training.recipe import Recipe, Section

SetName = Literal["personas", "assistant", "chats", "locomo", "prefeval", "ikat", "file", "logs"]


class DataSettings(Section):
    name: SetName | Literal["mix"]
    split: Literal["unseen", "all", "train", "validation", "test"] = "unseen"
    path: str | None = None
    distractors: Path | None = None
    weights: dict[SetName, NonNegativeFloat] = {}  # noqa: RUF012 (pydantic copies defaults)


class LoggerSettings(Section):
    name: Literal["none", "wandb"]
    project: str = "jepa-memory"
    mode: Literal["online", "offline", "disabled"] | None = None


class Job(Recipe):
    data: DataSettings
    encoder: EncoderSpec
    logger: LoggerSettings
    out: Path
    overrides: list[str]
    sweep: bool

    @field_validator("encoder")
    @classmethod
    def _with_usual_prefixes(cls, spec: EncoderSpec) -> EncoderSpec:
        """A bare name means here what it means to `Memory`."""
        return spec if spec.query_prefix or spec.document_prefix else EncoderSpec.named(spec.name)

    def load_encoder(self, spec: EncoderSpec | None = None) -> Encoder:
        """Through the disk cache, except for a store's texts, which erasure could not reach there."""
        encoder = load_encoder(spec or self.encoder)
        private = self.data.name == "logs" or self.data.weights.get("logs")
        return encoder if private else cached(encoder)

    def recipe(self) -> Recipe:
        return Recipe(**{name: getattr(self, name) for name in Recipe.model_fields})
