from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
import torch

from jepa_memory.datasets.registry import bundled_users
from jepa_memory.datasets.splits import split_users
from jepa_memory.encoders import unit
from jepa_memory.encoders.cache import cached
from jepa_memory.errors import InputError, TrainingError
from jepa_memory.retrieval import Checkpoint
from jepa_memory.retrieval.predictor import Inputs
from jepa_memory.retrieval.query import TURNS
from jepa_memory.retrieval.ranker import Ranker
from jepa_memory.retrieval.scan import Scan
from jepa_memory.retrieval.signals import NAMES
from jepa_memory.training import ranking
from jepa_memory.training.batches import Pairs
from jepa_memory.training.corpus import prepare
from jepa_memory.training.fit import fit
from jepa_memory.training.losses import Output, info_nce, listwise
from jepa_memory.training.metrics import run, systems
from jepa_memory.training.models import MODELS, export
from jepa_memory.training.recipe import Recipe
from jepa_memory.training.trainer import build
from tests.support.recipes import recipe

PERSONAS = bundled_users("personas")
FEW = split_users(PERSONAS[:10])


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("turns", [0, 2, TURNS])
@pytest.mark.parametrize("length", [1, 5])
def test_the_exported_model_predicts_as_torch_does(name, turns, length):
    random = np.random.default_rng(0)
    model = MODELS[name](16, recipe(f"model={name}").model).eval()
    for values in model.parameters():
        values.data += torch.tensor(random.normal(0, 0.2, tuple(values.shape)), dtype=torch.float32)
    vectors = unit(random.normal(size=(1 + TURNS + length, 16)).astype(np.float32))
    vectors[1 : 1 + TURNS - turns] = 0
    rarity, store = random.random(length, np.float32), np.array([turns % 4 == 2, 0.5], np.float32)
    query = Inputs(vectors[0], vectors[1:-length], vectors[-length:], rarity, store)
    expected = model(Inputs(*(torch.tensor(each[None]) for each in query)))
    for served, trained in zip(export(model, 16)(query), expected, strict=True):
        np.testing.assert_allclose(served, trained[0].detach(), atol=1e-5)


def test_a_model_that_fixes_the_number_of_tokens_is_refused():
    class Rigid(MODELS["identity"]):
        def forward(self, query):
            return super().forward(query._replace(tokens=query.tokens.reshape(1, int(query.tokens.shape[1]), 16)))

    with pytest.raises(TrainingError, match="another length"):
        export(Rigid(16, recipe("model=identity").model), 16)


def test_training_scores_memories_as_search_does(encoder):
    (case,) = prepare([replace(PERSONAS[0], queries=tuple(PERSONAS[0].labelled[:1]))], cached(encoder))
    shipped = Checkpoint.load("default")
    (batch,) = Pairs([case], shipped.whitening, torch.device("cpu")).batches(1, np.random.default_rng(0))
    model = build(shipped.width, Recipe.model_validate(shipped.config), shipped.predictor).eval()
    rows = np.array(batch.stores[0].near)
    served = Scan(case.index, "fact", case.query, shipped.predictor, shipped.whitening).match(rows).score
    np.testing.assert_allclose(Output.of(model, batch).scores()[0, rows].detach(), served, atol=1e-3)


def test_a_labelled_negative_is_pushed_away_harder_than_other_memories(encoder):
    user, query = PERSONAS[0], PERSONAS[0].labelled[0]
    row, wrong = next((row, each.id) for row, each in enumerate(user.memories) if each.id not in query.relevant)

    def push(negatives):
        cases = prepare([replace(user, queries=(replace(query, negatives=negatives),))], cached(encoder))
        (batch,) = Pairs(cases, recipe().whitening, torch.device("cpu")).batches(1, np.random.default_rng(0))
        output = Output.of(build(384, recipe()).eval(), batch)
        return torch.autograd.grad(info_nce(output, batch, recipe().loss)["pooled"], output.pooled)[0][0, row]

    assert push((wrong,)) > 1.5 * push(()) > 0


def test_numpy_ranks_as_torch_does():
    torch.manual_seed(0)
    mean, scale, signals = torch.rand(len(NAMES)), torch.rand(len(NAMES)), torch.rand(7, len(NAMES))
    network = ranking._Network(ranking._untrained(recipe().ranker, mean, scale, torch.ones(len(NAMES))), mean, scale)
    for values in network.parameters():
        values.data += 0.1 * torch.randn_like(values)
    np.testing.assert_allclose(Ranker(network.export()).logits(signals.numpy()), network(signals).detach(), atol=1e-4)


@pytest.mark.parametrize("hidden", [0, 4])
def test_averaged_rankers_give_the_mean_of_their_logits(hidden):
    random, count = np.random.default_rng(0), len(NAMES)
    start = ranking._untrained(recipe(f"ranker.hidden={hidden}").ranker, *torch.ones(3, count)).weights
    members = [Ranker({name: random.normal(size=values.shape) for name, values in start.items()}) for _ in range(3)]
    signals = random.normal(size=(7, count))
    expected = np.mean([member.logits(signals) for member in members], axis=0)
    np.testing.assert_allclose(ranking.averaged(members).logits(signals), expected)


def test_two_positives_do_not_compete():
    assert listwise(torch.tensor([[30.0, 20.0, 0.0]]), torch.tensor([[True, True, False]])).item() < 1e-6


def test_the_default_recipe_beats_raw_on_unseen_personas(encoder):
    split = split_users(PERSONAS)
    checkpoint = fit(split, cached(encoder), recipe())
    cases = [case for case in prepare(split.test, cached(encoder)) if case.label.relevant]
    score = {
        name: fmean(e.metrics["recall@3"] for e in run(each, cases, 3)) for name, each in systems(checkpoint).items()
    }
    assert score["raw"] == pytest.approx(0.608, abs=0.001)
    assert min(score["predictor"], score["full"]) > score["raw"] + 0.04
    curve = [epoch["validation_ndcg"] for epoch in checkpoint.metrics["curve"]]
    assert curve[checkpoint.metrics["best_epoch"]] == max(curve)
    assert len(curve) - 1 - checkpoint.metrics["best_epoch"] == recipe().trainer.patience


def test_a_seed_reproduces_whatever_the_test_users_are(encoder):
    def weights(split, seed):
        trained = fit(split, cached(encoder), recipe(f"seed={seed}", "trainer.epochs=2", "ranker.epochs=1"))
        return replace(trained, config={}, metrics={}).to_bytes()

    assert weights(FEW, 0) == weights(replace(FEW, test=[]), 0) != weights(FEW, 1)


def test_no_signal_reads_a_label(encoder):
    user = PERSONAS[0]
    blind = replace(
        user,
        memories=tuple(replace(memory, category="other") for memory in user.memories),
        queries=tuple(replace(query, relevant=(), category="other") for query in user.queries),
    )
    checkpoint = fit(FEW, cached(encoder), recipe("trainer.epochs=1"))
    first, second = (
        [e.ranking for e in run(systems(checkpoint)["full"], prepare([u], encoder))] for u in (user, blind)
    )
    assert first == second


def test_a_signal_that_the_data_lacks_keeps_its_built_in_weight(encoder):
    weights = fit(FEW, cached(encoder), recipe("trainer.epochs=1")).rankers["full"].weights
    column = NAMES.index("date_after")
    assert weights["linear.weight"][0, column] == Ranker.built_in().weights["linear.weight"][0, column] > 0
    assert not weights["hidden.weight"][:, column].any()


def test_the_monitor_sees_cosine_regression_collapse(encoder):
    curve = fit(
        FEW, cached(encoder), recipe("loss=cosine", "loss.identity_pull=0", "trainer.lr=0.03", "ranker=none")
    ).metrics["curve"]
    assert curve[-1]["effective_rank"] < 0.75 * curve[0]["effective_rank"]


@pytest.mark.parametrize(
    ("override", "error", "message"),
    [
        ("trainer.lr=1e38", TrainingError, "turned NaN"),
        ("device=abacus", InputError, "Use device=auto"),
        ("ranker.without=[smell]", InputError, "no group 'smell'"),
    ],
)
def test_a_bad_run_stops_with_its_remedy(encoder, override, error, message):
    with pytest.raises(error, match=message):
        fit(FEW, cached(encoder), recipe(override, "trainer.epochs=3"))
