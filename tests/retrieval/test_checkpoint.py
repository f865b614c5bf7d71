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
from jepa_memory.retrieval.ranker import Ranker
from jepa_memory.retrieval.signals import COLUMN, NAMES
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
    [({"format": 3}, "Upgrade"), ({"width": 768}, "wrong shape"), ({"signals": ["raw"]}, "wrong shape")],
)
def test_a_mismatched_description_is_refused(folder, changes, message):
    edit(folder, **changes)
    with pytest.raises(CheckpointError, match=message):
        Checkpoint.load(folder)


def with_full_ranker(folder, weights, signals):
    replace(SHIPPED, rankers={"full": Ranker(weights)}).save(folder)
    edit(folder, signals=signals)
    return Checkpoint.load(folder).rankers["full"]


def test_signals_stored_in_another_order_are_matched_by_name(folder):
    weights = SHIPPED.rankers["full"].weights
    flipped = {name: weights[name][:, ::-1] for name in ("linear.weight", "hidden.weight")}
    loaded = with_full_ranker(folder, {**weights, **flipped}, NAMES[::-1])
    np.testing.assert_equal(loaded.weights, weights)


def test_a_signal_that_the_checkpoint_lacks_gets_zero_weight(folder):
    weights = SHIPPED.rankers["full"].weights
    # "history" is an input of all three layers: for `need`, the fourth after the query's vector.
    columns = {"linear.weight": COLUMN["history"], "hidden.weight": COLUMN["history"], "need.weight": SHIPPED.width + 3}
    older = {name: np.delete(weights[name], column, axis=1) for name, column in columns.items()}
    loaded = with_full_ranker(folder, {**weights, **older}, [name for name in NAMES if name != "history"])
    for name, column in columns.items():
        np.testing.assert_equal(loaded.weights[name], np.insert(older[name], column, 0, axis=1))


def test_a_signal_that_this_version_does_not_know_is_named(folder):
    edit(folder, signals=["mood", *NAMES[1:]])
    with pytest.raises(CheckpointError, match="does not know the checkpoint's signal 'mood'"):
        Checkpoint.load(folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"predictor": Predictor({"attention.weight": np.eye(2)})}, "does not know .* 'predictor.attention.weight'"),
        ({"rankers": {"full": Ranker({"cross.weight": np.eye(2)})}}, "does not know .* 'full.cross.weight'"),
        ({"rankers": {"rerank": Ranker.built_in()}}, "does not know .* 'rerank.linear"),
        ({"predictor": Predictor({"linear.bias": np.ones(384)})}, "lacks 'predictor.linear.weight'"),
    ],
)
def test_weights_that_would_be_ignored_are_refused(changes, message):
    with pytest.raises(CheckpointError, match=message):
        Checkpoint.from_bytes(replace(SHIPPED, **changes).to_bytes())


def test_weights_that_are_not_finite_are_refused():
    weights = {name: values * np.nan for name, values in SHIPPED.predictor.weights.items()}
    with pytest.raises(CheckpointError, match="not finite"):
        Checkpoint.from_bytes(replace(SHIPPED, predictor=replace(SHIPPED.predictor, weights=weights)).to_bytes())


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


def test_a_checkpoint_of_format_2_opens_whole(tmp_path):
    """The fixture is never to be written again."""
    with Memory(tmp_path / "db", checkpoint=FIXTURES / "format-2" / "checkpoint", llm=None) as memory:
        memory.add_many(["I cycle to work", "I'm allergic to cashews"])
        best = [memory.search("which nuts?", retriever=name)[0] for name in ("predictor", "hybrid", "full")]
    assert {hit.text for hit in best} == {"I'm allergic to cashews"}
    assert [hit.score for hit in best] == pytest.approx([0.3058, 0.5683, 0.5669], abs=1e-3)
