"""Training, evaluation and sweeps, through the real commands."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import pytrec_eval
from llm_server import LLMServer
from recipes import settings

from jepa_memory.experiments import evaluation, replay
from jepa_memory.files import bundled
from jepa_memory.retrieval import Checkpoint

ROOT = Path(__file__).parent.parent
QUICK = ["trainer.epochs=2", "ranker.epochs=1"]


def command(script, *arguments):
    return subprocess.run([sys.executable, ROOT / script, *arguments], capture_output=True, text=True)


def evaluate(*overrides, job=evaluation):
    job.run(job.Settings.model_validate(settings("evaluate", "out=out", *overrides)))
    return json.loads(Path("out/report.json").read_text())


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "ten.jsonl"
    path.write_text("\n".join((bundled("data") / "personas.jsonl").read_text().splitlines()[:10]))
    return ["data=file", f"data.path={path}"]


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    done = command("train.py", *data, *QUICK, f"out={out}")
    assert done.returncode == 0, done.stderr
    return out


def test_evaluation_writes_the_report_plots_and_trec_files(data, trained):
    done = command("evaluate.py", *data, f"checkpoint={trained}", "report=r.json", "out=out")
    assert done.returncode == 0, done.stderr
    report = json.loads(Path("r.json").read_text())
    assert list(report["retrievers"]) == ["raw", "whitening", "predictor", "hybrid", "full"]
    assert (report["users"], report["queries"], report["pool"]["chance"]["recall@3"]) == (2, 44, pytest.approx(0.15))
    assert "chance" in done.stdout
    assert "Warning" not in done.stdout
    assert sorted(path.name for path in Path("out").glob("*.png")) == ["movement.png", "recall.png", "training.png"]
    qrels = pytrec_eval.parse_qrel(Path("out/trec/qrels.txt").read_text().splitlines())
    ranked = pytrec_eval.parse_run(Path("out/trec/full.run").read_text().splitlines())
    scores = pytrec_eval.RelevanceEvaluator(qrels, {"recall.3"}).evaluate(ranked).values()
    assert sum(each["recall_3"] for each in scores) / 44 == pytest.approx(report["retrievers"]["full"]["recall@3"])


def test_evaluating_on_training_users_warns(data, trained, capsys):
    evaluate(*data, f"checkpoint={trained}", "data.split=all")
    assert "Warning: the checkpoint was trained or validated on the users behind 176 of" in capsys.readouterr().out


def test_folds_test_every_query_once(data):
    report = evaluate(*data, *QUICK, "folds=5", "ranker=none")
    assert (report["users"], report["queries"]) == (10, 220)


@pytest.mark.parametrize(
    ("script", "argument", "message"),
    [
        ("train.py", "trainer.lr=1e38", "turned NaN"),
        ("train.py", "trainer.epochs=0", "trainer.epochs"),
        ("train.py", "data.path=missing.csv", "Cannot read missing.csv"),
        ("evaluate.py", "encoder=e5", "was trained for"),
    ],
)
def test_bad_input_gets_one_line_and_overwrites_nothing(data, trained, script, argument, message):
    before = {path.name: path.read_bytes() for path in trained.iterdir()}
    done = command(script, *data, f"out={trained}", argument)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert message in done.stderr
    assert {path.name: path.read_bytes() for path in trained.iterdir()} == before


@pytest.mark.parametrize(
    "launcher", [["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"], ["hydra/launcher=submitit_local"]]
)
def test_a_sweep_ends_in_one_ranked_table(data, launcher):
    done = command("train.py", "-m", "model=mean_shift,mlp", *data, *QUICK, "out=sweep", *launcher)
    assert done.returncode == 0, done.stderr
    jobs = [Checkpoint.load(f"sweep/{n}") for n in range(2)]
    best = max(range(2), key=lambda n: jobs[n].metrics["validation"]["predictor"]["ndcg@10"])
    assert done.stdout.count("Validation nDCG@10") == 1
    assert done.stdout.endswith(f"Best: checkpoint=sweep/{best}\n")


def test_wandb_logs_a_run_for_each_job_and_a_failed_job_fails_the_sweep(data):
    done = command("train.py", "-m", "trainer.lr=1e38,1e-4", *data, *QUICK, "logger=wandb", "logger.mode=offline")
    assert done.returncode == 1
    assert "Error in job 0: The loss turned NaN" in done.stderr
    assert "Best: checkpoint=checkpoints/" in done.stdout
    logs = [path.read_bytes() for path in sorted(Path("wandb").glob("offline-run-*/*.wandb"))]
    assert sorted(b"validation_ndcg" in log for log in logs) == [False, True]


def test_a_replay_compares_strategies_at_one_budget_and_marks_answers(monkeypatch):
    user = json.loads((bundled("data") / "chats" / "friends.jsonl").read_text().splitlines()[0])
    user["queries"] = [query | {"answer": "something"} for query in user["queries"][:12]]
    Path("chat.jsonl").write_text(json.dumps(user))
    with LLMServer(*["an answer", {"correct": True}] * 10) as server:
        monkeypatch.setenv("JEPA_MEMORY_LLM_BASE_URL", server.url)
        monkeypatch.setenv("JEPA_MEMORY_LLM_MODEL", "scripted")
        overrides = ["experiment=replay", "data=file", "data.path=chat.jsonl", "max_tokens=400", "answers=1"]
        rows = evaluate(*overrides, job=replay)["strategies"]
    assert {"whole buffer", "window", "summary", "vector", "layered", "raw", "predictor", "full"} < rows.keys()
    assert all(0 < row["most_tokens"] <= 400 and (row["answers"], row["answered"]) == (1, 1) for row in rows.values())
    assert rows["full"]["evidence_in_part"] > rows["window"]["evidence_in_part"] + 0.3
