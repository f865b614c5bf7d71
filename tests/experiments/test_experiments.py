"""Training, evaluation and sweeps, through the real commands."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import pytrec_eval

from jepa_memory.encoders import EncoderSpec
from jepa_memory.experiments import evaluation, replay
from jepa_memory.experiments.reports import with_interval
from jepa_memory.experiments.studies import category_first
from jepa_memory.files import bundled
from jepa_memory.records import Record
from jepa_memory.retrieval import Checkpoint, Index, Query, embed
from tests.support import ROOT
from tests.support.commands import command as in_process
from tests.support.llm_server import LLMServer
from tests.support.recipes import settings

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
    assert report.keys() == {  # these names are public
        *("retrievers", "queries", "users", "headline", "pool", "gains", "categories", "datasets", "floor"),
        *("gained", "lost", "overrides", "notices"),
    }
    assert report["overrides"] == [*data, f"checkpoint={trained}"]
    assert list(report["retrievers"]) == ["raw", "bm25", "tokens", "whitening", "predictor", "hybrid", "full"]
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


def test_a_training_setting_without_folds_is_said_to_have_no_effect(data, trained):
    notices = evaluate(*data, f"checkpoint={trained}", "model=linear")["notices"]
    assert "Warning: model=linear had no effect, as nothing is trained without folds=." in notices


def test_two_users_who_gain_alike_do_not_give_a_certain_gain():
    gain = with_interval([1, 0, 0, 0] * 2, "aaaabbbb", range(8))
    assert gain["low"] == 0 < gain["mean"] == 0.25 < gain["high"]
    assert with_interval([1, 0] * 5, "aabbccddee", range(10)) == {"mean": 0.5, "low": 0.5, "high": 0.5}


def test_a_tiny_file_under_any_name_trains_says_what_that_is_worth_and_how_to_go_on():
    Path("données, (1).csv").write_text("query,memory\n" + "".join(f"q{n},the one memory\n" for n in range(6)))
    done = in_process("train", "data=file", "data.path=données, (1).csv", "out=2024_01", *QUICK)
    assert done.returncode == 0, done.stderr
    assert all(each in done.stdout for each in ("so few memories", "are rough", "saved untrained", "split by query"))
    done = in_process("evaluate", *shlex.split(re.search("Test it: jepa-memory evaluate (.*)", done.stdout)[1]))
    assert "données, (1).csv: 2 queries, 1 user, 1 memory a pool" in done.stdout
    assert Checkpoint.load("2024_01").metrics["best_epoch"] == 0


@pytest.mark.parametrize("name", ["train", "evaluate"])
def test_help_names_real_settings_and_needs_no_hydra(name):
    code = "import sys; from jepa_memory.experiments import entry; entry.{}(); assert 'hydra' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", code.format(name), "--help"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "identity, linear, mean_shift, mlp" in done.stdout
    keys = re.findall(r"^  ([a-z.]+)=[A-Z]", done.stdout, re.MULTILINE)
    assert len(keys) >= 3 and settings(name, *(f"{key}=x" for key in keys))["out"] == "x"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train pairs.csv", "write data=file data.path=FILE"),
        ("train data=pairs.csv", "write data=file data.path=FILE"),
        ("train data.path=pairs.csv", "Add data=file"),
        ("train data=mix data.path=pairs.csv", "Add data.weights.file=1"),
        ("train data.path=postgresql://ana:hunter2@127.0.0.1/db?sslmode=disable", "Add data=file"),
        ("train -m seed=0,1 data=logs data.path=postgresql://ana:hunter2@127.0.0.1/db", "to PGPASSWORD"),
        ("train checkpoint=default ranker.without=[keywords]", "cannot change the ranker"),
        ("train epochs=3", "no setting epochs"),
        ("train trainer.epoch=3", "Did you mean trainer.epochs=VALUE?"),
        ("train lr=1e-3", "Did you mean trainer.lr=VALUE or ranker.lr=VALUE"),
        ("evaluate --checkpoint own", "Did you mean checkpoint=VALUE?"),
        ("train folds=5", "belongs to `jepa-memory evaluate`"),
        ("train experiment=replay", "Run it with `jepa-memory evaluate`"),
        ("train model=own.py", "write model.name=own.py"),
        ("train model.name=own.py model.rank=8", "write +model.rank=VALUE"),
        ("evaluate report=.", "is a folder"),
        ("train +epochs=3", "epochs: Extra inputs"),
        ("evaluate +job=foo", "job: Input should be"),
        ("train model=linear,mlp", "Add -m"),
        ("train model=huge", "Choose one of identity, linear"),
        ("train logger.name=é(", "Quote it twice"),
        ("train out=${nothing}", "'nothing' not found"),
        ("train out=taken/below", "taken is not a folder"),
        ("evaluate out=taken", "taken is not a folder"),
        ("evaluate -m report=r.json", "would overwrite one report"),
    ],
)
def test_a_newcomers_mistake_gets_one_line_with_its_remedy(arguments, message):
    Path("taken").touch()
    done = in_process(*arguments.split())
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert message in done.stderr and "hunter2" not in done.stderr


def test_a_sweep_of_evaluations_ends_in_one_table_and_outlives_a_failed_job(data, trained):
    done = in_process("evaluate", "-m", *data, f"checkpoint=missing,{trained}", "out=sweep")
    assert (done.returncode, done.stderr[:29]) == (1, "Error in job 0: missing holds")
    full = json.loads(Path("sweep/1/report.json").read_text())["retrievers"]["full"]["ndcg@10"]
    assert re.search(rf"Test nDCG@10\n.*\n.*\ncheckpoint=\S+ +1 .* {full:.3f}\n", done.stdout)


def test_a_sweep_says_when_its_jobs_were_tested_on_different_queries(data, trained):
    Checkpoint(encoder=EncoderSpec(), width=384).save("blank")
    sweep = ["evaluate", "-m", *data, f"checkpoint=blank,{trained}"]
    assert "different queries (job 0 on 220, job 1 on 44)" in in_process(*sweep, "out=unseen").stdout
    assert "different queries" not in in_process(*sweep, "data.split=test", "out=test").stdout


def test_folds_say_when_a_predictor_stays_untrained():
    Path("pairs.csv").write_text("query,memory\n" + "".join(f"q{n},the one memory\n" for n in range(10)))
    notices = " ".join(evaluate("data=file", "data.path=pairs.csv", *QUICK, "folds=2", "ranker=none")["notices"])
    assert "its predictor is untrained" in notices and "folds=5" not in notices


def test_folds_test_every_query_once(data):
    report = evaluate(*data, *QUICK, "folds=5", "ranker=none")
    assert (report["users"], report["queries"]) == (10, 220)


@pytest.mark.parametrize(
    ("name", "argument", "message"),
    [
        ("train", "trainer.lr=1e38", "turned NaN"),
        ("train", "trainer.epochs=0", "trainer.epochs"),
        ("train", "data.path=missing.csv", "Cannot read missing.csv"),
        ("evaluate", "encoder=e5", "was trained for"),
    ],
)
def test_bad_input_gets_one_line_and_overwrites_nothing(data, trained, name, argument, message):
    before = {path.name: path.read_bytes() for path in trained.iterdir()}
    done = in_process(name, *data, f"out={trained}", argument)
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
    assert [b"validation_ndcg" in log for log in logs] == [True, True]  # the failed job logged its first epoch in time
    assert sorted(b"recall@10" in log for log in logs) == [False, True]


def test_a_replay_compares_strategies_at_one_budget_and_marks_answers(monkeypatch):
    user = json.loads((bundled("data") / "chats" / "friends.jsonl").read_text().splitlines()[0])
    user["queries"] = [query | {"answer": "something"} for query in user["queries"][:12]]
    Path("chat.jsonl").write_text(json.dumps(user))
    with LLMServer(*["an answer", {"correct": True}] * 10) as server:
        monkeypatch.setenv("JEPA_MEMORY_LLM_BASE_URL", server.url)
        monkeypatch.setenv("JEPA_MEMORY_LLM_MODEL", "scripted")
        overrides = ["experiment=replay", "data=file", "data.path=chat.jsonl", "max_tokens=400", "answers=1"]
        rows = evaluate(*overrides, job=replay)["strategies"]
    assert {"buffer", "window", "summary", "vector", "layered", "raw", "predictor", "full"} < rows.keys()
    assert all(0 < row["most_tokens"] <= 400 and (row["answers"], row["correct"]) == (1, 1) for row in rows.values())
    assert rows["full"]["evidence_in_part"] > rows["window"]["evidence_in_part"] + 0.3


def test_category_first_falls_back_to_everything(encoder):
    facts = [
        ("I love ramen", "food"),
        ("I flew to Tokyo", "travel"),
        ("I hate celery", "food"),
        ("I fear boats", "travel"),
    ]
    records = [Record(id=text, text=text, category=category) for text, category in facts]
    index = Index(encoder)
    index.add(records, embed(encoder, records))
    query = Query.encode(encoder, "ramen for dinner in Tokyo")
    found = category_first(index, query, None, kinds=["fact"], k=3, retriever="raw")
    assert [hit.id for hit in found] == ["I love ramen", "I hate celery", "I flew to Tokyo"]
