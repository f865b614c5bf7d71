"""A mistake in a model, loss or data set of one's own is named in one line, before anything is trained."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from jepa_memory import InputError
from jepa_memory.datasets.custom import load_custom
from jepa_memory.retrieval import Checkpoint
from tests.support.commands import command

QUICK = ["data=file", "data.path=pairs.csv", "trainer.epochs=1", "ranker=none"]
MODEL = "from jepa_memory.bench import Mlp\nclass Predictor(Mlp):\n    "
LOSS = "def loss(output, batch, settings):\n    return "
DATA = """\
from datetime import datetime
from jepa_memory import Record
from jepa_memory.bench import Query, User

def user(ids=("m1", "m2"), **query):
    memories = [Record(id=id, text="I cycle", at=datetime(2024, 3, 9)) for id in ids]
    return User(name="ana", source="own", memories=memories, queries=[Query(text="Hi", **{"relevant": ["m1"]} | query)])

def load(path):
    """


@pytest.fixture(autouse=True)
def _pairs():
    rows = [f"What about topic {q}?,I own {u} of thing {q},u{u}" for u in range(5) for q in range(3)]
    Path("pairs.csv").write_text("\n".join(["query,memory,user", *rows]))


def train(*overrides):
    done = command("train", *QUICK, *overrides)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("group", "code", "message"),
    [
        ("model", "import no_such_module", "own.py, line 1: ModuleNotFoundError"),
        ("model", "def Predictor(width, settings): return settings.rank", "Add +model.rank=VALUE"),
        ("model", "def Predictor(width, settings): return print", "must extend Model"),
        ("model", MODEL + "def step(self, x): return self.hiden(x)", "own.py, line 3: AttributeError"),
        ("model", MODEL + "def step(self, x): return self.hidden(x)", "own.py: RuntimeError: The size"),
        ("model", MODEL + "def forward(self, query): return query.vector", "must return a Prediction"),
        (
            "model",
            MODEL + "def forward(self, query): return super().forward(query)._replace(trust=query.store)",
            "its `trust` has the shape [9, 2]. Make it [9]",
        ),
        ("loss", "def loss(:", "SyntaxError"),
        ("loss", LOSS + "settings.spread", "Add +loss.spread=VALUE"),
        ("loss", LOSS + "output.pooled.sum(1)", "must return named terms"),
        ("loss", LOSS + "{'a': output.pooled.sum(1, keepdim=True)}", "'a' has the shape [9, 1]"),
        ("loss", LOSS + "{'a': output.pooled.sum(1).detach()}", "no term has a gradient"),
    ],
)
def test_a_mistake_in_a_model_or_loss_is_named(group, code, message):
    Path("own.py").write_text(code)
    done = command("train", *QUICK, f"{group}.name=own.py", "out=mine")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert message in done.stderr and not Path("mine").exists()


def test_folds_check_a_loss_too():
    Path("own.py").write_text(LOSS + "output.pooled.sum(1)")
    assert "must return named terms" in command("evaluate", *QUICK, "folds=2", "loss.name=own.py").stderr


def test_a_file_imports_the_files_beside_it():
    Path("parts").mkdir()
    Path("parts/shared_terms.py").write_text(LOSS + "{'mine': -output.pooled.mean(1)}")
    Path("parts/own.py").write_text("from shared_terms import loss")
    train("loss.name=parts/own.py", "out=mine")
    assert list(Checkpoint.load("mine").metrics["curve"][1]["terms"]) == ["mine"]


def test_a_checkpoint_of_ones_own_model_continues_only_with_its_file():
    Path("own.py").write_text(MODEL + "pass")
    train("model.name=own.py", "model.hidden=8", "+model.rank=3", "out=first")
    assert "Add model.name=own.py" in command("train", *QUICK, "checkpoint=first").stderr
    train("checkpoint=first", "model.name=own.py", "out=then")
    assert Checkpoint.load("then").config["model"] == Checkpoint.load("first").config["model"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("open(path)", r"own.py, line 10: TypeError.*add data.path="),
        ("pass", "must return a list of"),
        ("return [user(), user()]", "'ana' is there twice"),
        ("return [user(ids=['m1', 'm1'])]", "have the id 'm1'"),
        ("return [user(ids=[1], relevant=[1])]", "must be strings"),
        ("return [user(relevant='m1')]", "tuples, not strings"),
        ("return [user(relevant=['m3'])]", "unknown memory id 'm3'"),
        ("return [user(negatives=['m3'])]", "unknown memory id 'm3'"),
        ("return [user(split='dev')]", "train, validation or test"),
    ],
)
def test_a_mistake_in_a_data_set_is_named(body, message):
    Path("own.py").write_text(DATA + body)
    with pytest.raises(InputError, match=message):
        load_custom("own.py", None)


def test_a_data_set_may_yield_its_users_and_use_lists_and_plain_times():
    Path("own.py").write_text(DATA + "yield user(negatives=['m2'], grades={'m1': 2})")
    (user,) = load_custom("own.py", None)
    (query,) = set(user.queries)
    assert (query.answers, query.negatives) == ({"m1": 2}, ("m2",))
    assert user.memories[0].at == datetime(2024, 3, 9, tzinfo=UTC)
