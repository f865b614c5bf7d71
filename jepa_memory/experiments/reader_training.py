"""The train job for the reader and the judge."""

import json
import random
import shlex
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypeVar

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from jepa_memory.datasets.reader import Person, Turn, laps_turns, read_people, read_turns
from jepa_memory.errors import InputError
from jepa_memory.experiments.printing import progress
from jepa_memory.experiments.settings import Job
from jepa_memory.extraction import network
from jepa_memory.files import bundled, write_atomically
from jepa_memory.terminal import say
from jepa_memory.training.recipe import Section

Item = TypeVar("Item")


Share = Annotated[float, Field(ge=0, le=1)]


class Stage(Section):
    folder: str
    epochs: NonNegativeInt
    lr: PositiveFloat
    replay: Share
    replay_pairs: Share
    rivals: bool


class ReaderSettings(Section):
    base: str
    data: Path | None
    laps: bool
    share: Annotated[float, Field(gt=0, le=1)]
    epochs: PositiveInt
    batch_size: PositiveInt
    lr: PositiveFloat
    then: list[Stage]


class ReaderJob(Job):
    job: Literal["reader"]
    reader: ReaderSettings
    split: Literal["validation", "test"]


class Settings(ReaderJob):
    select: str
    checkpoint: None


class Data(NamedTuple):
    turns: list[Turn]
    pairs: list[Person]
    tells: list[Person]

    @classmethod
    def read(cls, folder: Path) -> "Data":
        return cls(read_turns(folder / "turns"), read_people(folder / "pairs"), read_people(folder / "tells"))

    def sample(self, share: float, rng: random.Random, of_pairs: float | None = None) -> "Data":
        def some(items: list[Item], share: float) -> list[Item]:
            return rng.sample(items, round(share * len(items)))

        return Data(some(self.turns, share), some(self.pairs, of_pairs or share), some(self.tells, share))

    def joined(self, other: "Data") -> "Data":
        return Data(self.turns + other.turns, self.pairs + other.pairs, self.tells + other.tells)


def run(job: Settings) -> None:
    recipe, rng = job.reader, random.Random(job.seed)
    folder = recipe.data or bundled("data") / "reader"
    data = Data.read(folder).joined(Data(laps_turns() if recipe.laps else [], [], [])).sample(recipe.share, rng)
    later = [Data.read(folder / stage.folder).sample(recipe.share, random.Random(job.seed)) for stage in recipe.then]
    if not (data.turns and data.pairs):
        raise InputError(f"{folder} needs turns/*.txt and pairs/*.txt. Lay it out as {bundled('data') / 'reader'} is.")
    import torch  # it takes seconds to load, so bad data is refused first

    from jepa_memory.training import reader, reader_examples
    from jepa_memory.training.trainer import choose_device

    torch.manual_seed(job.seed)
    model = reader.ReaderModel(recipe.base).to(choose_device(job.device))
    tokenizer, encoder = reader.load_tokenizer(recipe.base), job.load_encoder()
    epochs = [reader_examples.epoch(tokenizer, encoder, *data, rng) for _ in range(recipe.epochs)]
    with progress("Training", quiet=job.sweep) as report:
        reader.fit(model, epochs, recipe.batch_size, recipe.lr, report)

    for stage, new in zip(recipe.then, later, strict=True):
        torch.manual_seed(job.seed)
        rng.seed(job.seed)
        passes = range(stage.epochs if any(new) else 0)
        mixes = [new.joined(data.sample(stage.replay, rng, stage.replay_pairs)) for _ in passes]
        epochs = [reader_examples.epoch(tokenizer, encoder, *mix, rng, rivals=stage.rivals) for mix in mixes]
        with progress(f"Training on {stage.folder}/", quiet=job.sweep) as report:
            reader.fit(model, epochs, recipe.batch_size, stage.lr, report)
        data = data.joined(new)

    pairs = sum(len(fact.statements) for person in data.pairs + data.tells for fact in person)
    description = {"recipe": recipe.model_dump(exclude={"data"}), "seed": job.seed}
    write_atomically(job.out / network.WEIGHTS, reader.export(model))
    write_atomically(job.out / network.TOKENIZER, tokenizer.to_str().encode())
    write_atomically(job.out / "reader.json", json.dumps(description, indent=2).encode() + b"\n")
    say(f"Trained on {len(data.turns):,} turns and {pairs:,} pairs.")
    say(f"Saved. Test it: jepa-memory evaluate experiment=reader {shlex.quote(f'checkpoint={job.out}')}")
    say(f"       Use it:  Memory(extraction=ExtractionSettings(reader={str(job.out)!r}))")
