"""The studies of the results page, each of which gives a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from statistics import fmean
from typing import Any

from jepa_memory.datasets.chat_stores import chat_stores
from jepa_memory.datasets.dataset import User, crowded
from jepa_memory.datasets.registry import BUNDLED
from jepa_memory.datasets.splits import PARTS, split_users
from jepa_memory.encoders import Encoder
from jepa_memory.experiments.datasets import load_users
from jepa_memory.experiments.printing import signed
from jepa_memory.experiments.reports import build_report, compare, gain
from jepa_memory.experiments.settings import DataSettings
from jepa_memory.records import Hit
from jepa_memory.retrieval import Checkpoint, Index, Query, predicted, search
from jepa_memory.retrieval.signals import GROUPS
from jepa_memory.training import metrics
from jepa_memory.training.corpus import Case, prepare, with_fact_keys
from jepa_memory.training.fit import fit
from jepa_memory.training.metrics import Outcome, System
from jepa_memory.training.ranking import examples, fit_ranker
from jepa_memory.training.recipe import Recipe

SETS = {"personas": 3, "assistant": 3, "chats": 10, "locomo": 10, "prefeval": 10, "ikat": 3}  # the k of each
_SEEDS = 3
_POOLED: dict[str, Any] = {"model": {"name": "mlp"}}
_MODELS: dict[str, dict[str, Any]] = {
    "whitening alone": {"model": {"name": "identity"}},
    "mean shift": {"model": {"name": "mean_shift", "shift": 0.3}},
    "linear": {"model": {"name": "linear"}, "trainer": {"lr": 5e-4}},
    "MLP": _POOLED,
    "MLP, cosine regression": _POOLED | {"loss": {"name": "cosine"}},
    "MLP, no whitening": _POOLED | {"whitening": {"enabled": False}},
    "MLP, no pull to the identity": _POOLED | {"loss": {"identity_pull": 0}},
    "MLP and tokens, the default": {},
}
_ABLATED = ("personas", "chats", "locomo", "prefeval")


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[Any]]


def changed(recipe: Recipe, **sections: Mapping[str, Any]) -> Recipe:
    values = recipe.model_dump()
    return Recipe.model_validate(values | {name: values[name] | dict(new) for name, new in sections.items()})


def category_first(
    index: Index, query: Query, checkpoint: Checkpoint | None, *, kinds: Sequence[str], k: int, retriever: str
) -> list[Hit]:
    """Search the category whose centroid is nearest, and only then the rest. This is an ablation."""
    inside, outside = {}, {}
    for kind in kinds:
        part = index.kinds[kind]
        if len(part):
            by_category = part.by_category(part.by_record(part.vectors @ query.vector))
            nearest = part["category"] == by_category.argmax()
            inside[kind], outside[kind] = part["current"] & nearest, part["current"] & ~nearest
    among = partial(search, index, query, checkpoint, kinds=kinds, k=k, retriever=retriever)
    return (among(masks=inside) + among(masks=outside))[:k]


def vector_only(index: Index, query: Query, checkpoint: Checkpoint | None, **how: Any) -> list[Hit]:
    """Search as an index does that knows nothing of whitening or tokens."""
    return search(index, replace(query, vector=predicted(query, checkpoint), ends=()), None, **how)


def label(name: str) -> str:
    return f"{name} R@{SETS[name]}"


def _recall(outcomes: Sequence[Outcome], name: str) -> float:
    return fmean(each.metrics[f"recall@{SETS[name]}"] for each in outcomes if each.case.label.relevant)


class Studies:
    """The studies, one method each. `shipped` is the checkpoint under test; `recipe` trains the others."""

    def __init__(self, shipped: Checkpoint, recipe: Recipe, encoder: Encoder) -> None:
        self.shipped, self.recipe, self.encoder = shipped, recipe, encoder
        self.predictor_only = changed(recipe, ranker={"enabled": False})
        self.users, self.unseen = cache(self._users), cache(self._unseen)
        self.outcomes = cache(lambda name: compare(shipped, self.unseen(name), history=True))
        self.report = cache(lambda name: build_report(self.outcomes(name)))

    def _users(self, name: str) -> list[User]:
        return load_users(
            DataSettings.model_validate(self.shipped.config["data"] if name == "bundled" else {"name": name})
        )

    def unseen_users(self, name: str) -> list[User]:
        return split_users(self.users(name)).test if name in BUNDLED else self.users(name)

    def _unseen(self, name: str) -> list[Case]:
        return prepare(self.unseen_users(name), self.encoder)

    def _test_part(self, name: str, fold: int = 0) -> list[Case]:
        return prepare(split_users(self.users(name), fold).test, self.encoder, among=self.users(name))

    def score(self, system: System, name: str, cases: Sequence[Case] | None = None) -> float:
        return _recall(metrics.run(system, self.unseen(name) if cases is None else cases, SETS[name]), name)

    def retrievers(self) -> Table:
        reports = {name: (self.report(name), f"recall@{k}") for name, k in SETS.items()}
        rows: list[list[Any]] = [["queries", *(report["queries"] for report, _ in reports.values())]]
        rows.append(["chance", *(report["pool"]["chance"][metric] for report, metric in reports.values())])
        for system in self.outcomes("personas"):
            rows.append([f"`{system}`", *(report["retrievers"][system][metric] for report, metric in reports.values())])
        reciprocal_ranks = ["", "", *(each["mrr"] for each in self.report("locomo")["retrievers"].values())]
        rows = [[*row, last] for row, last in zip(rows, reciprocal_ranks, strict=True)]
        return Table(["", *map(label, SETS), "locomo MRR"], rows)

    def gains(self) -> Table:
        pairs = [("predictor", "raw"), ("predictor", "tokens"), ("full", "raw"), ("full", "hybrid")]
        measures = {label(name): (name, f"recall@{k}") for name, k in SETS.items()} | {"locomo MRR": ("locomo", "mrr")}
        rows = [
            [title, *(signed(self.report(name)["gains"][a][b][metric]) for a, b in pairs)]
            for title, (name, metric) in measures.items()
        ]
        return Table(["", *(f"`{a}` − `{b}`" for a, b in pairs)], rows)

    def floor(self) -> Table:
        floors = {name: self.report(name)["floor"] for name in SETS}
        rows = [
            [name, each["queries"], "" if each["silent"] is None else each["silent"], each["cost"]]
            for name, each in floors.items()
            if each
        ]
        return Table(["", "queries that need no memory", "share that recall nothing", "recall@10 given up"], rows)

    def variants(self) -> Table:
        systems = {
            "`full`": System(self.shipped, "full"),
            "`full`, nearest category first": System(self.shipped, "full", search=category_first),
            "`full` with no checkpoint (built-in weights)": System(None, "full"),
            "The predicted vector alone, as in the LangChain `Embeddings`": System(self.shipped, "raw", vector_only),
        }
        rows = [[title, *(self.score(system, name) for name in SETS)] for title, system in systems.items()]
        keyed = {name: with_fact_keys(self.unseen(name), self.encoder) for name in SETS}
        scores = [self.score(systems["`full`"], name, cases) if cases else "" for name, cases in keyed.items()]
        rows.insert(1, ["`full`, extracted facts as keys to their messages", *scores])
        return Table(["", *map(label, SETS)], rows)

    def stores(self) -> Table:
        """The personas' queries, with their facts told in chats."""
        users = chat_stores([*self.unseen_users("personas"), *self.unseen_users("chats")], share=1)
        cases = prepare(users, self.encoder)
        systems = metrics.systems(self.shipped)
        names = ["raw", "tokens", "predictor", "hybrid", "full"]
        rows = []
        for title, kinds in {"Messages only": ("message",), "Messages and facts": ("message", "fact")}.items():
            chosen = [case for case in cases if case.kinds == kinds]
            rows.append([title, len(chosen), *(self.score(systems[name], "personas", chosen) for name in names)])
        return Table(["", "queries", *(f"`{name}`" for name in names)], rows)

    def signals(self) -> Table:
        recipe = Recipe.model_validate(self.shipped.config)
        held = prepare(crowded(split_users(self.users("bundled")).validation, recipe.trainer.crowd), self.encoder)
        shortlists = examples(held, self.shipped.predictor, self.shipped.whitening)
        changes: dict[str, dict[str, Any]] = {"every signal": {}, "a linear ranker": {"hidden": 0}}
        changes |= {f"without {group}": {"without": [group]} for group in GROUPS if group != "facts"}
        rows = []
        for title, change in changes.items():
            ranker = fit_ranker(shortlists, changed(recipe, ranker=change))
            system = System(replace(self.shipped, rankers={"full": ranker}), "full")
            rows.append([title, *(self.score(system, name) for name in _ABLATED)])
        return Table(["", *map(label, _ABLATED)], rows)

    def _folds(self, name: str, recipe: Recipe, retrievers: Sequence[str]) -> dict[str, list[Outcome]]:
        found: dict[str, list[Outcome]] = {retriever: [] for retriever in retrievers}
        for fold in range(PARTS):
            checkpoint = fit(split_users(self.users(name), fold), self.encoder, recipe)
            cases = self._test_part(name, fold)
            for retriever in retrievers:
                found[retriever] += metrics.run(metrics.systems(checkpoint)[retriever], cases)
        return found

    def seeds(self) -> Table:
        names = ["raw", "tokens", "predictor", "hybrid", "full"]
        runs = [self._folds("locomo", self.recipe.model_copy(update={"seed": seed}), names) for seed in range(_SEEDS)]
        pooled = {name: [each for outcomes in runs for each in outcomes[name]] for name in names}
        rows = [
            [
                f"`{name}`",
                *(_recall(each[name], "locomo") for each in (*runs, pooled)),
                signed(gain(pooled[name], pooled[base], "recall@10")) + f" over `{base}`" if base else "",
            ]
            for name, base in zip(names, [None, "raw", "tokens", "raw", "hybrid"], strict=True)
        ]
        return Table(["", *(f"seed {seed}" for seed in range(_SEEDS)), "mean", "gain"], rows)

    def models(self) -> Table:
        names = ("personas", "chats")
        rows = []
        for title, change in _MODELS.items():
            recipe = changed(self.predictor_only, **change)
            trained = {name: fit(split_users(self.users(name)), self.encoder, recipe) for name in names}
            rows.append([title, *(self.score(System(each, "predictor"), name) for name, each in trained.items())])
        return Table(["", *map(label, names)], rows)
