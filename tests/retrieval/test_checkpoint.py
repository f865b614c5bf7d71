import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from jepa_memory import Memory
from jepa_memory.encoders import EncoderSpec
from jepa_memory.errors import CheckpointError, InputError
from jepa_memory.retrieval import Checkpoint
from jepa_memory.retrieval.predictor import Predictor
from tests.support import FIXTURES

SHIPPED = Checkpoint.load("default")


@pytest.fixture
def folder(tmp_path):
    SHIPPED.save(tmp_path / "saved")
    return tmp_path / "saved"


def edit(folder, **changes):
    path = folder / "checkpoint.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_checkpoint_round_trips(folder):
    assert Checkpoint.from_bytes(Checkpoint.load(folder).to_bytes()).to_bytes() == SHIPPED.to_bytes()
    assert sorted(path.suffix for path in folder.iterdir()) == [".json", ".safetensors"]


def test_saving_over_one_replaces_it_and_keeps_other_files(folder):
    (folder / "notes.txt").write_text("mine")
    replace(SHIPPED, predictor=Predictor()).save(folder)
    assert not Checkpoint.load(folder).predictor.weights
    assert sorted(path.suffix for path in folder.iterdir()) == [".json", ".safetensors", ".txt"]


def test_a_save_that_stops_halfway_leaves_the_old_one_whole(folder, monkeypatch):
    rename = Path.replace

    def full_disk(self, target):
        if target.suffix == ".json":
            raise OSError(28, "No space left on device")
        rename(self, target)

    monkeypatch.setattr(Path, "replace", full_disk)
    with pytest.raises(InputError, match="No space"):
        replace(SHIPPED, predictor=Predictor()).save(folder)
    assert Checkpoint.load(folder).to_bytes() == SHIPPED.to_bytes()


@pytest.mark.parametrize("pattern", ["*.json", "*.safetensors"])
def test_a_cut_file_is_refused(folder, pattern):
    (path,) = folder.glob(pattern)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(CheckpointError, match="is damaged"):
        Checkpoint.load(folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"format": 2}, "Upgrade"), ({"width": 768}, "wrong shape"), ({"signals": ["raw"]}, "other signals")],
)
def test_a_mismatched_description_is_refused(folder, changes, message):
    edit(folder, **changes)
    with pytest.raises(CheckpointError, match=message):
        Checkpoint.load(folder)


def test_weights_that_are_not_finite_are_refused():
    weights = {name: values * np.nan for name, values in SHIPPED.predictor.weights.items()}
    with pytest.raises(CheckpointError, match="not finite"):
        Checkpoint.from_bytes(replace(SHIPPED, predictor=Predictor(weights)).to_bytes())


def test_another_encoder_of_the_same_width_is_refused():
    with pytest.raises(CheckpointError, match="Use that encoder"):
        SHIPPED.require(EncoderSpec("all-MiniLM-L12-v2"))


def test_a_checkpoint_of_format_1_opens_whole(tmp_path):
    """The fixture is never to be written again."""
    old = Checkpoint.load(FIXTURES / "format-1" / "checkpoint")
    assert (old.predictor.weights["hidden.weight"].shape, sorted(old.rankers)) == ((8, 384), ["full", "hybrid"])
    with Memory(tmp_path / "db", checkpoint=old, llm=None) as memory:
        memory.add_many(["I cycle to work", "I'm allergic to cashews"])
        best = {name: memory.search("which nuts?", retriever=name)[0] for name in ("predictor", "hybrid", "full")}
        loose = memory.search("suggest a snack")[0]  # no close match, so the weights of need take part
    assert {hit.text for hit in best.values()} == {"I'm allergic to cashews"}
    assert [hit.score for hit in best.values()] == pytest.approx([0.3676, 0.6648, 0.6703], abs=1e-3)
    assert loose.score == pytest.approx(0.6467, abs=1e-3)
