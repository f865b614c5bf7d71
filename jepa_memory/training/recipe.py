"""The settings of one training run. Their defaults and meanings are in `configs/`.

Checkpoints keep their recipe, and `learn` reads it back, so any new setting needs a default here.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from jepa_memory.retrieval.whitening import Whitening

Share = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ModelSettings(Section):
    name: Literal["identity", "mean_shift", "linear", "mlp"]
    context: bool = False
    hidden: PositiveInt = 512
    dropout: Share = 0
    shift: Share = 0


class LossSettings(Section):
    name: Literal["infonce", "cosine"]
    identity_pull: NonNegativeFloat
    temperature: PositiveFloat = 1


class TrainerSettings(Section):
    epochs: PositiveInt
    patience: PositiveInt
    batch_size: PositiveInt
    lr: PositiveFloat
    weight_decay: NonNegativeFloat
    crowd: NonNegativeInt
    threads: PositiveInt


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


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True)

    seed: NonNegativeInt
    device: str
    whitening: Whitening
    model: ModelSettings
    loss: LossSettings
    trainer: TrainerSettings
    ranker: RankerSettings
