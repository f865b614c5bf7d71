"""Puts labelled queries to the real search, and scores what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from jepa_memory.retrieval import Checkpoint, floor, search
from jepa_memory.retrieval.predictor import Predictor
from jepa_memory.training.corpus import Case
from jepa_memory.training.metrics import DEPTH, measure


@dataclass(frozen=True)
class System:
    """One row of a comparison."""

    checkpoint: Checkpoint | None
    retriever: str
    category_first: bool = False


@dataclass(frozen=True)
class Outcome:
    case: Case
    ranking: tuple[str, ...]
    above_floor: tuple[str, ...]

    @cached_property
    def metrics(self) -> dict[str, float]:
        return measure(self.ranking, self.case.label.relevant)


def systems(checkpoint: Checkpoint) -> dict[str, System]:
    """The four retrievers, and the two baselines that show what the predictor's training itself adds."""
    return {
        "raw": System(None, "raw"),
        "whitening": System(replace(checkpoint, predictor=Predictor()), "predictor"),
        "history": System(replace(checkpoint, predictor=Predictor.untrained(checkpoint.width)), "predictor"),
        "predictor": System(checkpoint, "predictor"),
        "hybrid": System(checkpoint, "hybrid"),
        "full": System(checkpoint, "full"),
    }


def run(system: System, cases: Sequence[Case], depth: int = DEPTH) -> list[Outcome]:
    outcomes, lowest = [], floor(system.checkpoint, system.retriever)
    for case in cases:
        hits = search(
            case.index,
            case.query,
            system.checkpoint,
            kinds=case.kinds,
            k=depth,
            retriever=system.retriever,
            category_first=system.category_first,
        )
        kept = tuple(hit.id for hit in hits if lowest is None or hit.score >= lowest)
        outcomes.append(Outcome(case, tuple(hit.id for hit in hits), kept))
    return outcomes
