"""The train job for the reader and the judge."""

import json
import random
import shlex
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import Field, PositiveFloat, PositiveInt

from jepa_memory.datasets.reader import laps_turns, read_people, read_turns
from jepa_memory.errors import InputError
from jepa_memory.experiments.printing import progress
from jepa_memory.experiments.settings import Job
from jepa_memory.extraction import network
from jepa_memory.extraction.privacy import PROBE
from jepa_memory.files import bundled, write_atomically
from jepa_memory.terminal import say
from jepa_memory.training.recipe import Section

Item = TypeVar("Item")

_RARE_REPEATS = 2


class ReaderSettings(Section):
    base: str
    data: Path | None
    laps: bool
    share: Annotated[float, Field(gt=0, le=1)]
    epochs: PositiveInt
    batch_size: PositiveInt
    lr: PositiveFloat
    final_lr: PositiveFloat
    rehearsal: Annotated[float, Field(ge=0, le=1)]


class ReaderJob(Job):
    job: Literal["reader"]
    reader: ReaderSettings
    split: Literal["validation", "test"]


class Settings(ReaderJob):
    select: str
    checkpoint: None


def run(job: Settings) -> None:
    recipe, rng = job.reader, random.Random(job.seed)
    folder = recipe.data or bundled("data") / "reader"

    def some(items: list[Item], share: float = recipe.share) -> list[Item]:
        return rng.sample(items, round(share * len(items)))

    turns = some(read_turns(folder / "turns") + (laps_turns() if recipe.laps else []))
    pairs, tells = some(read_people(folder / "pairs")), some(read_people(folder / "tells"))
    rare_turns, rare_pairs = read_turns(folder / "rare" / "turns"), read_people(folder / "rare" / "pairs")
    if not (turns and pairs):
        raise InputError(f"{folder} needs turns/*.txt and pairs/*.txt. Lay it out as {bundled('data') / 'reader'} is.")
    import torch  # it takes seconds to load, so bad data is refused first

    from jepa_memory.training import reader, reader_examples
    from jepa_memory.training.privacy import fit_probe
    from jepa_memory.training.trainer import choose_device

    torch.manual_seed(job.seed)
    model = reader.ReaderModel(recipe.base).to(choose_device(job.device))
    tokenizer, encoder = reader.load_tokenizer(recipe.base), job.load_encoder()
    epochs = [reader_examples.epoch(tokenizer, encoder, turns, pairs, tells, rng) for _ in range(recipe.epochs)]
    with progress("Training", quiet=job.sweep) as report:
        reader.fit(model, epochs, recipe.batch_size, recipe.lr, report)

    if rare_turns or rare_pairs:
        torch.manual_seed(job.seed)
        rng.seed(job.seed)
        # The rare turns are sincere, so every pasted text is seen again beside them.
        pasted = [turn for turn in turns if turn.source.startswith(reader_examples.PASTED)]
        mix = (
            _RARE_REPEATS * rare_turns + pasted + some(turns, recipe.rehearsal),
            rare_pairs + some(pairs, recipe.rehearsal),
            some(tells, recipe.rehearsal),
        )
        final = reader_examples.epoch(tokenizer, encoder, *mix, rng)
        with progress("Training on the rare kinds", quiet=job.sweep) as report:
            reader.fit(model, [final], recipe.batch_size, recipe.final_lr, report)

    statements = sum(len(fact.statements) for person in pairs + rare_pairs + tells for fact in person)
    description = {"recipe": recipe.model_dump(exclude={"data"}), "seed": job.seed}
    write_atomically(job.out / network.WEIGHTS, reader.export(model))
    write_atomically(job.out / network.TOKENIZER, tokenizer.to_str().encode())
    write_atomically(job.out / PROBE, fit_probe(turns + rare_turns, encoder))
    write_atomically(job.out / "reader.json", json.dumps(description, indent=2).encode() + b"\n")
    say(f"Trained on {len(turns + rare_turns):,} turns and {statements:,} pairs.")
    say(f"Saved. Test it: jepa-memory evaluate experiment=reader {shlex.quote(f'checkpoint={job.out}')}")
    say(f"       Use it:  Memory(extraction=ExtractionSettings(reader={str(job.out)!r}))")
