"""Learning from feedback. The users' private jargon is something that no shipped checkpoint can know."""

import itertools
import random

import pytest

from jepa_memory import CheckpointError, Memory, StoreError
from jepa_memory.datasets.registry import bundled_users
from jepa_memory.experiments import training
from jepa_memory.learning import adapt
from jepa_memory.learning.adapt import Learner
from jepa_memory.retrieval import Checkpoint
from tests.support.recipes import settings

JARGON = ["lighthouse", "violin", "volcano", "penguin"]
FRAMES = [
    f"{verb} the {{}} thing{end}"
    for verb, end in itertools.product(
        ["Tell me about", "Remind me of", "Any news on", "Help me with", "I forgot"],
        ["", " again", " today", " please"],
    )
]
FACTS = [memory.text for memory in bundled_users("personas")[0].memories]
SHIPPED = Checkpoint.load("default").to_bytes()


def teach(memory, user, shuffle=False):
    facts = memory.add_many(FACTS, user=user)
    queries = [frame.format(word) for frame in FRAMES for word in JARGON]
    labels = [fact.id for _ in FRAMES for fact in facts[: len(JARGON)]]
    if shuffle:
        random.Random(0).shuffle(labels)
    for query, label in zip(queries, labels, strict=True):
        memory.feedback(query, user=user, relevant=[label])
    return facts


def found(memory, user):
    return [memory.search(f"What about the {word} matter?", user=user, k=1)[0].text for word in JARGON]


@pytest.fixture
def memory(tmp_path):
    with Memory(tmp_path / "db", llm=None) as opened:
        yield opened


def test_a_promotion_serves_its_user_alone_in_every_process_until_it_is_rolled_back(memory, tmp_path):
    teach(memory, "ana")
    memory.add_many(FACTS, user="bo")
    with Memory(tmp_path / "db", llm=None) as running:
        before = found(running, "ana")
        report = memory.learn(user="ana")
        assert (report.promoted, report.pairs) == (True, 80)
        assert 0 < report.low < report.after - report.before < report.high
        assert found(running, "ana") == FACTS[:4] != before
        assert running.checkpoint(user="bo").to_bytes() == SHIPPED
        assert memory.rollback(user="ana")
        assert found(running, "ana") == before
        assert not memory.rollback(user="ana")


def test_learning_for_everyone_serves_a_new_user(memory):
    teach(memory, "ana")
    assert memory.learn().promoted
    memory.add_many(FACTS, user="bo")
    assert found(memory, "bo") == FACTS[:4]


def test_shuffled_labels_are_not_promoted_though_they_can_be_fitted(memory):
    teach(memory, "ana", shuffle=True)
    report = memory.learn(user="ana")
    assert report.low > 0
    assert not report.promoted
    assert "fit other queries as well" in report.reason
    assert memory.checkpoint(user="ana").to_bytes() == SHIPPED


def test_a_candidate_that_loses_in_general_is_not_promoted(memory, monkeypatch):
    """With a high learning rate and next to no rehearsal, it learns the jargon and forgets the rest."""
    monkeypatch.setattr(adapt, "_RATES", [adapt._Rate(ranker_lr=0.1, lightest_rehearsal=0)])
    teach(memory, "ana")
    report = memory.learn(user="ana")
    assert report.low > 0
    assert report.general < -0.02
    assert not report.promoted
    assert "loses on queries in general" in report.reason
    assert memory.checkpoint(user="ana").to_bytes() == SHIPPED


def test_too_few_pairs_say_how_many_more(memory):
    memory.feedback("a snack?", user="ana", relevant=[memory.add("I love figs", user="ana").id])
    report = memory.learn(user="ana")
    assert (report.promoted, report.pairs, report.needed) == (False, 1, 19)


def test_a_user_erased_while_learning_gets_no_predictor(memory, monkeypatch):
    learn = Learner.learn
    monkeypatch.setattr(Learner, "learn", lambda *arguments: (memory.forget_user("ana"), learn(*arguments))[1])
    teach(memory, "ana")
    with pytest.raises(StoreError, match="erased while learning"):
        memory.learn(user="ana")
    assert memory.checkpoint(user="ana").to_bytes() == SHIPPED


def test_a_fixed_checkpoint_cannot_learn(tmp_path):
    with Memory(tmp_path / "db", checkpoint=None, llm=None) as memory, pytest.raises(CheckpointError, match="default"):
        memory.learn()


def test_the_train_job_reads_a_stores_pairs(memory, tmp_path):
    teach(memory, "ana")
    training.run(training.Settings.model_validate(settings("train", "data=logs", f"data.path={tmp_path}/db", "out=o")))
    scores = Checkpoint.load("o").metrics["validation"]
    assert scores["predictor"]["mrr"] > scores["raw"]["mrr"] + 0.2
