"""The study of other models: what a larger encoder, a trained one or a cross-encoder gains, and what it costs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import median
from time import perf_counter
from typing import Any

from jepa_memory.datasets.splits import split_users
from jepa_memory.encoders import Encoder, EncoderSpec, load_encoder
from jepa_memory.experiments.studies import Studies, Table, label
from jepa_memory.records import Hit
from jepa_memory.retrieval import Checkpoint, Index, Query, search
from jepa_memory.training.corpus import Case, prepare
from jepa_memory.training.fit import fit
from jepa_memory.training.metrics import System

_SETS = ("personas", "prefeval", "ikat")
_LARGER = EncoderSpec("all-mpnet-base-v2")
_CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_RERANKED = 20
_TIMED = 50  # queries


def other_models(studies: Studies, load: Callable[[EncoderSpec], Encoder], learned: str) -> Table:
    from sentence_transformers import CrossEncoder

    shipped = studies.shipped
    tuned, multilingual = Checkpoint.load(learned), Checkpoint.load("multilingual")
    personas = split_users(studies.users("personas"))
    small, large = (fit(personas, load(spec), studies.predictor_only) for spec in (shipped.encoder, _LARGER))
    reranked = partial(_cross_encoded, CrossEncoder(_CROSS_ENCODER))
    systems = {
        "MiniLM, `raw`": System(shipped, "raw"),
        "MiniLM, `predictor` trained on personas": System(small, "predictor"),
        "MiniLM trained too, `raw`": System(tuned, "raw"),
        "MiniLM trained too, `full`": System(tuned, "full"),
        "mpnet, `raw`": System(large, "raw"),
        "mpnet, `predictor` trained on personas": System(large, "predictor"),
        "multilingual MiniLM, `raw`": System(multilingual, "raw"),
        "multilingual MiniLM, the shipped `full`": System(multilingual, "full"),
        f"A cross-encoder on the top {_RERANKED} of `raw`": System(shipped, "raw", search=reranked),
    }
    rows: list[list[Any]] = []
    for name, system in systems.items():
        assert system.checkpoint
        spec = system.checkpoint.encoder
        cases = {each: prepare(studies.unseen_users(each), load(spec)) for each in _SETS}
        scores = [studies.score(system, each, cases[each]) for each in _SETS]
        rows.append([name, *scores, f"{_milliseconds(system, load_encoder(spec), cases['personas']):.0f}"])
    return Table(["", *map(label, _SETS), "ms a query"], rows)


def _cross_encoded(model: Any, index: Index, query: Query, checkpoint: Checkpoint, *, k: int, **how: Any) -> list[Hit]:
    hits = search(index, query, checkpoint, k=_RERANKED, **how)
    scores = model.predict([(query.text, hit.document) for hit in hits], show_progress_bar=False)
    scored = [replace(hit, score=float(score)) for hit, score in zip(hits, scores, strict=True)]
    return sorted(scored, key=lambda hit: -hit.score)[:k]


def _milliseconds(system: System, encoder: Encoder, cases: Sequence[Case]) -> float:
    """The median time to encode a query, with no cache, and to rank."""
    seconds = []
    for case in cases[:_TIMED]:
        start = perf_counter()
        query = Query.encode(encoder, case.label.text)
        system.search(case.index, query, system.checkpoint, kinds=case.kinds, k=10, retriever=system.retriever)
        seconds.append(perf_counter() - start)
    return 1000 * median(seconds)
