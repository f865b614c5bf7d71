"""Trains a candidate from the active checkpoint, and cross-validates it for the promotion check."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from jepa_memory.datasets.dataset import User
from jepa_memory.datasets.registry import BUNDLED, bundled_users
from jepa_memory.datasets.seen import name_hash
from jepa_memory.datasets.splits import by_source, split_users
from jepa_memory.encoders import Encoder
from jepa_memory.encoders.cache import cached
from jepa_memory.learning import promotion
from jepa_memory.learning.promotion import LearnReport
from jepa_memory.plugins import is_file
from jepa_memory.retrieval import Checkpoint
from jepa_memory.training.batches import Pairs
from jepa_memory.training.corpus import Case, prepare
from jepa_memory.training.metrics import Outcome, System, run
from jepa_memory.training.ranking import Example, examples, fit_ranker
from jepa_memory.training.recipe import Recipe
from jepa_memory.training.trainer import choose_device, fit_for

_FOLDS = 5
_ENOUGH_HELD_OUT = 500  # queries; cross-validation stops once it has this many
_SAMPLE = 50  # queries from each bundled file, to rehearse and again to check on
_EPOCHS = 4


@dataclass(frozen=True)
class _Rate:
    ranker_lr: float
    lightest_rehearsal: float  # the rehearsal is weighed down to the questions' own weight, but no further than this


# Highest first. A high rate learns twice as much from a few dozen questions, but can cost too much in general.
_RATES = (_Rate(0.01, 0.25), _Rate(0.003, 1), _Rate(0.0003, 1))


@dataclass(frozen=True)
class General:
    """Bundled data: some to mix into training, so that nothing is forgotten, and some only to check that."""

    rehearsal: list[Case]
    check: list[Case]

    @classmethod
    def load(cls, encoder: Encoder) -> "General":
        split = split_users([user for name in BUNDLED for user in bundled_users(name)])
        encoder = cached(encoder)
        return cls(rehearsal=prepare(_sample(split.train), encoder), check=prepare(_sample(split.validation), encoder))


def _sample(users: Sequence[User]) -> list[User]:
    chosen = []
    for group in by_source(users).values():
        room = _SAMPLE
        for user in group:
            if room >= min(len(user.labelled), _SAMPLE) // 2:
                chosen.append(replace(user, queries=tuple(user.labelled)))
                room -= len(user.labelled)
    return chosen


def asked(cases: Sequence[Case]) -> list[Case]:
    """Select the questions. A fact's link to its source is trained on, but never tested on."""
    return [case for case in cases if case.label.relevant and not case.label.is_link]


class Learner:
    def __init__(self, incumbent: Checkpoint, general: General) -> None:
        self._incumbent, self._general = incumbent, general
        # A store with another encoder starts with no checkpoint, and so with no recipe of its own.
        recipe = Recipe.model_validate(incumbent.config or Checkpoint.load("default").config)
        self._recipe = recipe.model_copy(update={"device": "cpu"})
        self._rehearsal = self._examples(general.rehearsal)
        self._general_score = promotion.mean_score(_outcomes(incumbent, general.check))

    def learn(self, cases: Sequence[Case]) -> tuple[Checkpoint, LearnReport]:
        """Train a candidate on every pair, and judge it by cross-validation."""
        questions = asked(cases)
        shortlists = self._examples(questions)
        for rate in _RATES:
            candidate = self._train(cases, shortlists, rate)
            general = promotion.mean_score(_outcomes(candidate, self._general.check)) - self._general_score
            if promotion.within_tolerance(general):
                break
        keys = dict.fromkeys(map(_fold_key, questions))
        fold_of = {key: position % _FOLDS for position, key in enumerate(keys)}
        before: list[Outcome] = []
        after: list[Outcome] = []
        for fold in range(_FOLDS):
            held = [case for case in questions if fold_of[_fold_key(case)] == fold]
            if held and len(before) < _ENOUGH_HELD_OUT:
                left_out = set(held)
                rest = [case for case in cases if case not in left_out]
                partial = self._train(rest, [each for each in shortlists if each.case not in left_out], rate)
                before += _outcomes(self._incumbent, held)
                after += _outcomes(partial, held)
        seen = {*candidate.data.get("seen", "").split(), *(name_hash(case.user) for case in cases)}
        candidate = replace(candidate, data={**candidate.data, "seen": " ".join(sorted(seen)), "seen_by_name": True})
        return candidate, promotion.judge(len(questions), before, after, general)

    def _examples(self, cases: Sequence[Case]) -> list[Example]:
        return examples(cases, self._incumbent.predictor, self._incumbent.whitening)

    def _train(self, cases: Sequence[Case], shortlists: Sequence[Example], rate: _Rate) -> Checkpoint:
        """Fine-tune both models. The ranker gets the incumbent's shortlists, as new ones flatter the predictor."""
        ranker_recipe = self._recipe.ranker.model_copy(update={"epochs": _EPOCHS, "lr": rate.ranker_lr})
        incumbent, recipe = self._incumbent, self._recipe.model_copy(update={"ranker": ranker_recipe})
        weight = min(max(len(shortlists) / len(self._rehearsal), rate.lightest_rehearsal), 1)
        rehearsal = [replace(each, case=_weighed(each.case, weight)) for each in self._rehearsal]
        pairs = Pairs([*cases, *(each.case for each in rehearsal)], incumbent.whitening, choose_device(recipe.device))
        # A checkpoint is data: the Python files that it names are never run, so then only its ranker learns.
        names_files = is_file(recipe.model.name) or is_file(recipe.loss.name)
        predictor = incumbent.predictor
        if not names_files:
            predictor = fit_for(_EPOCHS, pairs, incumbent.width, recipe, predictor)
        ranker = fit_ranker([*shortlists, *rehearsal], recipe, incumbent.rankers.get("full"))
        return replace(
            incumbent,
            predictor=predictor,
            rankers={**incumbent.rankers, "full": ranker},
            config=recipe.model_dump(mode="json"),
            metrics={},
        )


def _fold_key(case: Case) -> str:
    """Return the key by which cases share a fold. An LLM's questions for one fact are too alike to part."""
    return case.label.text.casefold() if case.label.is_real else case.label.relevant[0]


def _weighed(case: Case, weight: float) -> Case:
    return replace(case, label=replace(case.label, weight=weight))


def _outcomes(checkpoint: Checkpoint, cases: Sequence[Case]) -> list[Outcome]:
    return run(System(checkpoint, "full"), cases, promotion.DEPTH)
