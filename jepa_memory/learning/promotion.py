"""The promotion check: a candidate must beat the incumbent on held-out pairs, and be no worse in general."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from jepa_memory.training.metrics import FEW_USERS, Outcome, interval, ndcg

FEWEST_PAIRS = 20
DEPTH = 10

_METRIC = f"ndcg@{DEPTH}"
_LEVEL = 0.95  # only the interval's lower end decides, so luck passes one time in forty
_STRICT_LEVEL = 0.99  # for the check against popularity, which alone stands between random labels and a promotion
_GENERAL_TOLERANCE = 0.01


@dataclass(frozen=True, kw_only=True)
class LearnReport:
    """The result of `learn`. Figures are nDCG@10 of the `full` retriever, or None with too few pairs to try."""

    promoted: bool
    reason: str
    pairs: int
    needed: int = 0  # how many more pairs it takes to try
    before: float | None = None  # the incumbent, on held-out pairs
    after: float | None = None  # the candidate, on the same
    low: float | None = None  # the 95% interval of the gain
    high: float | None = None
    general: float | None = None  # the candidate's change on a general set that it never trains on


def too_few(pairs: int) -> LearnReport:
    needed = FEWEST_PAIRS - pairs
    reason = f"It takes {FEWEST_PAIRS} labelled queries to tell a gain from luck, and there are {pairs}: {needed} more."
    return LearnReport(promoted=False, reason=reason, pairs=pairs, needed=needed)


def judge(pairs: int, before: Sequence[Outcome], after: Sequence[Outcome], general: float) -> LearnReport:
    """Decide on promotion, from the same held-out queries under the incumbent (`before`) and candidates (`after`)."""
    users = [each.case.user.name for each in before]
    groups = users if len(set(users)) >= FEW_USERS else range(len(users))
    gains = [a.metrics[_METRIC] - b.metrics[_METRIC] for a, b in zip(after, before, strict=True)]
    low, high = interval(gains, groups, _LEVEL)
    if low <= 0:
        refusal = "The held-out pairs do not show a gain beyond noise."
    elif interval(_beyond_popularity(after), groups, _STRICT_LEVEL)[0] <= 0:
        refusal = "The labels fit other queries as well as their own, so the gain is not about what is asked."
    elif not within_tolerance(general):
        refusal = "The candidate gains on these pairs, but loses on queries in general."
    else:
        refusal = None
    return LearnReport(
        promoted=refusal is None,
        reason=refusal or "The candidate is better on held-out pairs, and holds up on queries in general.",
        pairs=pairs,
        before=mean_score(before),
        after=mean_score(after),
        low=low,
        high=high,
        general=general,
    )


def within_tolerance(general: float) -> bool:
    return general >= -_GENERAL_TOLERANCE


def mean_score(outcomes: Sequence[Outcome]) -> float:
    return fmean(each.metrics[_METRIC] for each in outcomes)


def _beyond_popularity(outcomes: Sequence[Outcome]) -> list[float]:
    """Each ranking's score on its own labels, less its score on the labels of all the user's queries.

    Even shuffled labels teach which memories are often wanted. That is a gain on paper and a loss in use.
    """
    labels: dict[str, list[dict[str, int]]] = {}
    for each in outcomes:
        labels.setdefault(each.case.user.name, []).append(each.case.label.answers)
    return [
        each.metrics[_METRIC] - fmean(ndcg(each.ranking, decoy, DEPTH) for decoy in labels[each.case.user.name])
        for each in outcomes
    ]
