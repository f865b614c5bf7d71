"""The worked example of docs/extending.md, and what else a researcher expects of the bench."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import pytrec_eval

from jepa_memory import CheckpointError, InputError, Memory
from jepa_memory.datasets.beir import read_beir
from jepa_memory.datasets.registry import bundled_users
from jepa_memory.experiments import evaluation, training
from jepa_memory.retrieval import Checkpoint
from tests.support import FIXTURES, ROOT
from tests.support.commands import command
from tests.support.recipes import settings

PAGE = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"`([\w/]+\.py)`\.[^`]*?(?:`ranker[^`]*`[^`]*)?```python[^\n]*\n(.*?)```", PAGE, re.DOTALL))
USERS = bundled_users("personas")[:10]
QUICK = ["trainer.epochs=2", "ranker.epochs=1", "ranker.folds=2"]


def pairs_of(user):
    texts = {memory.id: memory.text for memory in user.memories}
    return [(query.text, texts[query.relevant[0]]) for query in user.labelled]


def train(*overrides):
    training.run(training.Settings.model_validate(settings("train", *QUICK, *overrides)))


def evaluate(*overrides):
    evaluation.run(evaluation.Settings.model_validate(settings("evaluate", "out=report", *overrides)))
    return json.loads(Path("report/report.json").read_text())


def jepa_memory(*arguments, **options):
    done = subprocess.run([sys.executable, "-m", "jepa_memory", *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def pairs():
    rows = [{"user": user.name, "query": query, "memory": memory} for user in USERS for query, memory in pairs_of(user)]
    Path("pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return ["data=file", "data.path=pairs.jsonl"]


def test_the_worked_example_runs_from_training_to_the_chat():
    names = ["projected.py", "spread.py", "notes.py"]
    for name in names:
        Path(name).write_text(FILES[name])
    Path("notes").mkdir()
    for user in USERS:
        Path(f"notes/{user.name}.txt").write_text("\n".join(map(" => ".join, pairs_of(user))), encoding="utf-8")
    trained, evaluated, chatted = (shlex.split(line)[1:] for line in re.findall("^jepa-memory .*", PAGE, re.MULTILINE))
    jepa_memory(*trained, *QUICK, "trainer.lr=1e-3")
    assert "mine over default" in jepa_memory(*evaluated)
    for name in names:
        Path(name).unlink()
    assert (
        "cashews" in jepa_memory(*chatted, input="I'm allergic to cashews\nwhich nuts can I eat?\n").split("nuts")[-1]
    )
    checkpoint = Checkpoint.load("mine")
    assert checkpoint.predictor.projects and checkpoint.predictor.weights["up.weight"].any()
    assert checkpoint.metrics["curve"][1]["terms"]["spread"] > 0


def test_the_pages_yaml_file_keeps_a_models_settings(pairs):
    Path("projected.py").write_text(FILES["projected.py"])
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/projected.yaml").write_text(re.search("```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    done = command("train", *pairs, *QUICK, "ranker=none", "out=mine", "model=projected", "--config-dir", "conf")
    assert done.returncode == 0, done.stderr
    assert Checkpoint.load("mine").predictor.weights["down.weight"].shape == (8, 384)


def test_a_signal_is_one_file(pairs, tmp_path):
    shutil.copytree(ROOT / "jepa_memory", "copy/jepa_memory")
    for name in ("configs", "data", "checkpoints"):
        Path("copy", name).symlink_to(ROOT / name)
    name = "jepa_memory/retrieval/signals/shouting.py"
    Path("copy", name).write_text(FILES[name])
    options = {"env": os.environ | {"PYTHONPATH": str(tmp_path / "copy")}}
    jepa_memory("train", *pairs, *QUICK, "out=mine", **options)
    for checkpoint in ("mine", FIXTURES / "format-1/checkpoint"):
        assert "Porto" in jepa_memory("chat", "--checkpoint", checkpoint, input="I live in Porto\n", **options)
    with pytest.raises(CheckpointError, match="signal 'exclamations'"):
        Checkpoint.load("mine")


@pytest.mark.parametrize(
    ("override", "message"), [("model.name=gone.py", "There is no 'gone.py'"), ("loss.name=empty.py", "no `loss`")]
)
def test_a_file_that_cannot_serve_is_named(pairs, override, message):
    Path("empty.py").touch()
    with pytest.raises(InputError, match=message):
        train(*pairs, override, "out=mine")


@pytest.mark.parametrize("start", ["default", FIXTURES / "format-1/checkpoint"])
def test_training_starts_from_a_checkpoint_and_remembers_whom_it_saw(pairs, start):
    train(*pairs, f"checkpoint={start}", "trainer.lr=1e-7", "out=mine")
    first, then = Checkpoint.load(start), Checkpoint.load("mine")
    np.testing.assert_allclose(then.predictor.weights["out.weight"], first.predictor.weights["out.weight"], atol=1e-4)
    assert np.abs(first.predictor.weights["out.weight"]).max() > 2e-4
    assert set(first.data["seen"].split()) < set(then.data["seen"].split())


def test_one_given_setting_leaves_the_checkpoints_others(pairs):
    train(*pairs, "model=mlp", "model.hidden=8", "whitening.shrinkage=3", "ranker=none", "out=first")
    train(*pairs, "checkpoint=first", "model.dropout=0.1", "whitening.fade_to=99", "ranker=none", "out=then")
    first, then = Checkpoint.load("first"), Checkpoint.load("then")
    assert then.config["model"] == first.config["model"] | {"dropout": 0.1}
    assert (then.whitening.shrinkage, then.whitening.fade_to) == (3, 99)


def test_a_baseline_gives_the_paired_difference_on_users_that_neither_saw(pairs):
    train(*pairs, "out=mine")
    both = evaluate(*pairs, "checkpoint=mine", "baseline=default", "data.split=test")
    alone = evaluate(*pairs, "data.split=test")
    difference = both["comparison"]["retrievers"]["full"]["mrr"]
    assert difference["mean"] == pytest.approx(both["retrievers"]["full"]["mrr"] - alone["retrievers"]["full"]["mrr"])
    assert difference["low"] < difference["mean"] < difference["high"]
    assert both["comparison"]["retrievers"]["raw"]["mrr"] == {"mean": 0, "low": 0, "high": 0}
    assert evaluate(*pairs, "baseline=mine")["queries"] <= both["queries"]


def test_a_trained_encoder_travels_with_its_checkpoint(pairs, encoder):
    train(*pairs, "target=learned", "target.steps=3", "target.lr=1e-3", "ranker=none", "out=first")
    Path("first").rename("moved")
    checkpoint = Checkpoint.load("moved")
    assert len(checkpoint.metrics["encoder_ranks"]) == 4
    with Memory("tuned.db", checkpoint="moved", llm=None) as memory, Memory("frozen.db", llm=None) as frozen:
        scores = []
        for each in (memory, frozen):
            each.add_many(["I'm allergic to cashews", "I cycle to work"])
            best = each.search("which nuts?", retriever="raw")[0]
            scores.append(best.score)
            assert "cashews" in best.text
    assert abs(scores[0] - scores[1]) > 0.01
    with pytest.raises(CheckpointError, match="reindex"):
        Memory("frozen.db", checkpoint="moved", llm=None)

    (weights,) = Path(checkpoint.encoder.name).glob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    failed = subprocess.run(
        [sys.executable, "-m", "jepa_memory", "list", "--db", "tuned.db"], capture_output=True, text=True
    )
    assert failed.returncode and "has changed since" in failed.stderr
    jepa_memory("reindex", checkpoint.encoder.name, "--db", "tuned.db")
    assert "cashews" in jepa_memory("list", "--db", "tuned.db")


def test_a_checkpoint_loads_by_its_hugging_face_id(tmp_path):
    """From the hub's cache, laid out as a download leaves it."""
    repository = tmp_path / "hub/models--fictional--predictor"
    Checkpoint.load("default").save(repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    code = "import sys, jepa_memory; print(jepa_memory.Checkpoint.load(sys.argv[1]).width)"
    env = os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    found, missing = (
        subprocess.run([sys.executable, "-c", code, id], capture_output=True, text=True, env=env)
        for id in ("fictional/predictor", "fictional/other")
    )
    assert found.stdout.strip() == "384"
    assert "is no folder here" in missing.stderr


@pytest.fixture
def beir():
    """Each question has its answer at grade 2, the next at grade 1, and the one after as a negative."""
    pairs = dict(pair[::-1] for user in USERS for pair in pairs_of(user))
    Path("beir/qrels").mkdir(parents=True)
    for name, texts in {"corpus": pairs, "queries": pairs.values()}.items():
        rows = [{"_id": f"{name[0]}{n}", "title": "", "text": text} for n, text in enumerate(texts)]
        Path(f"beir/{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for name, numbers in {"train": range(60), "dev": range(60, 80), "test": range(80, 100)}.items():
        rows = [f"q{n}\tc{n + step}\t{2 - step}\n" for n in numbers for step in range(3)]
        Path(f"beir/qrels/{name}.tsv").write_text("query-id\tcorpus-id\tscore\n" + "".join(rows))
    return ["data=beir", "data.path=beir"]


def test_beir_keeps_its_splits_and_grades(beir):
    query = read_beir(Path("beir"))[0].queries[0]
    assert (query.answers, query.negatives, query.split) == ({"c0": 2, "c1": 1}, ("c2",), "train")
    train(*beir, "out=mine")
    assert Checkpoint.load("mine").data["pairs"] == 60
    report = evaluate(*beir, "checkpoint=mine")
    with Path("report/trec/qrels.txt").open() as qrels, Path("report/trec/full.run").open() as run:
        judged = pytrec_eval.RelevanceEvaluator(pytrec_eval.parse_qrel(qrels), {"ndcg_cut.10"})
        expected = [each["ndcg_cut_10"] for each in judged.evaluate(pytrec_eval.parse_run(run)).values()]
    assert report["queries"] == 20 and {"bm25", "tokens"} < report["retrievers"].keys()
    assert report["retrievers"]["full"]["ndcg@10"] == pytest.approx(np.mean(expected))


def test_a_run_fits_the_qrels_of_its_beir_folder(beir):
    for path in Path("beir").rglob("*.*"):
        path.write_text(re.sub(r"\bc(\d+)", r"<doc:\1>", path.read_text()).replace("\t2\n", "\t2.0\n"))
    report, qrels = evaluate(*beir), {}
    for query, document, score in map(str.split, Path("beir/qrels/test.tsv").read_text().splitlines()[1:]):
        qrels.setdefault(query, {})[document] = int(float(score))
    run = pytrec_eval.parse_run(Path("report/trec/full.run").read_text().splitlines())
    judged = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut.10"}).evaluate(run)
    assert judged.keys() == qrels.keys()
    expected = np.mean([each["ndcg_cut_10"] for each in judged.values()])
    assert report["retrievers"]["full"]["ndcg@10"] == pytest.approx(expected)


def test_a_beir_folder_without_a_train_split_says_so(beir):
    Path("beir/qrels/train.tsv").unlink()
    with pytest.raises(InputError, match="beir puts no query in its train split"):
        train(*beir)


def test_a_beir_row_without_text_is_refused(beir):
    Path("beir/corpus.jsonl").write_text('{"_id": "c0", "contents": "I keep bees"}')
    with pytest.raises(InputError, match='no "text"'):
        read_beir(Path("beir"))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("q0\tc0\t1", "in another part"),
        ("q99\tgone\t1", "no document 'gone'"),
        ("q99\tc0\tx", "score"),
        ("q99\tc0\t0.5", "'0.5' is not a whole"),
    ],
)
def test_bad_qrels_are_named(beir, row, message):
    with Path("beir/qrels/test.tsv").open("a") as file:
        file.write(row)
    with pytest.raises(InputError, match=message):
        read_beir(Path("beir"))
