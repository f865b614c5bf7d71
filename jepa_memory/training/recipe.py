"""The settings of one training run. Their defaults and meanings are in `configs/`.

Checkpoints keep their recipe, and `learn` reads it back, so any new setting needs a default here.
"""

from typing import Annotated, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from jepa_memory.plugins import is_file
from jepa_memory.retrieval.whitening import Whitening

Share = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Part(Section):
    """A built-in part, or a Python file of one's own, which may take further settings."""

    model_config = ConfigDict(extra="allow")

    name: str

    @model_validator(mode="after")
    def _known(self) -> Self:
        if self.model_extra and not is_file(self.name):
            raise ValueError(f"{self.name} has no setting {min(self.model_extra)}")
        return self


class ModelSettings(Part):
    context: bool = False
    hidden: PositiveInt = 512
    token_hidden: PositiveInt = 256
    dropout: Share = 0
    shift: Share = 0


class LossSettings(Part):
    identity_pull: NonNegativeFloat
    temperature: PositiveFloat = 1
    token_pull: NonNegativeFloat = 0
    token_temperature: PositiveFloat = 1
    negative_weight: PositiveFloat = 1


class TargetSettings(Section):
    """The target encoder, which is frozen while `lr` is 0."""

    lr: NonNegativeFloat = 0
    steps: PositiveInt = 1
    share: Annotated[float, Field(gt=0, le=1)] = 1


class TrainerSettings(Section):
    epochs: PositiveInt
    patience: PositiveInt
    batch_size: PositiveInt
    lr: PositiveFloat
    weight_decay: NonNegativeFloat
    crowd: NonNegativeInt
    threads: PositiveInt
    average: Share = 0


class RankerSettings(Section):
    enabled: bool
    hidden: NonNegativeInt
    members: PositiveInt
    epochs: PositiveInt
    lr: PositiveFloat
    weight_decay: NonNegativeFloat
    folds: Annotated[int, Field(ge=2)]
    fact_keys: bool
    floor_cost: Share
    without: list[str]
    lean: NonNegativeFloat = 0
    chat_stores: Annotated[float, Field(ge=0, le=1)] = 0


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True)

    seed: NonNegativeInt
    device: str
    whitening: Whitening
    model: ModelSettings
    loss: LossSettings
    trainer: TrainerSettings
    ranker: RankerSettings
    target: TargetSettings = TargetSettings()
