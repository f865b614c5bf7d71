"""Turns and pairs as the network's inputs and targets, drawn afresh for each epoch."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from jepa_memory.datasets.reader import Label, Person, Turn
from jepa_memory.encoders import Encoder
from jepa_memory.extraction import network
from jepa_memory.extraction.network import CHANGE, DISTINCT, REPEAT, Input
from jepa_memory.records import Span
from jepa_memory.text.dates import write_out

IGNORED = -100
# The columns of a token's targets. The flags come last.
TAG, VALUE, STEM, LEAD, KIND, FIRST_FLAG = range(6)

_RELATIONS = {"=": (REPEAT,), ">": (CHANGE,), ".": (DISTINCT,)}
_STILL_TRUE = (DISTINCT, REPEAT)
_PASTED = "traps"  # the turns of these files change the meaning of what stands beside them
_MASK = 103


@dataclass(frozen=True)
class Example:
    task: str  # "turn", "relation" or "tells"
    input: Input
    target: NDArray[np.int64]  # [T, C] for a turn; else [3], with 1 for each right relation, or [1]


def epoch(
    tokenizer: Tokenizer,
    encoder: Encoder,
    turns: Sequence[Turn],
    pairs: Sequence[Person],
    tells: Sequence[Person],
    rng: random.Random,
) -> list[Example]:
    return [
        *turn_examples(tokenizer, turns, rng),
        *relation_examples(tokenizer, pairs, encoder, rng),
        *tells_examples(tokenizer, tells, rng),
    ]


def turn_examples(tokenizer: Tokenizer, turns: Sequence[Turn], rng: random.Random) -> Iterator[Example]:
    """Some turns gain a question that they ignore, or another turn, and some tokens are masked."""
    plain = [turn for turn in turns if not turn.source.startswith(_PASTED)]
    questions = [turn.question for turn in plain if turn.question]
    openings = [turn for turn in plain if not turn.question and not {":", "\n"} & set(turn.text) and not _private(turn)]
    for turn in turns:
        if not turn.question and not _private(turn):
            if openings and rng.random() < 0.12:
                turn = _joined(rng.choice(openings), turn, rng.choice([" ", " ", "\n", "\n\n"]))
            if questions and len(turn.text.split()) > 4 and rng.random() < 0.2:
                turn = replace(turn, question=rng.choice(questions))
        yield _turn_example(tokenizer, turn, rng)


def _private(turn: Turn) -> bool:
    return any(label.kind == "private" for label in turn.labels)


def _joined(first: Turn, second: Turn, gap: str) -> Turn:
    opening = first.text + ("." if gap == " " and first.text[-1].isalnum() else "") + gap

    def shifted(span: Span) -> Span:
        return span[0] + len(opening), span[1] + len(opening)

    def moved(label: Label) -> Label:
        stem = label.stem and shifted(label.stem)
        return replace(label, span=shifted(label.span), stem=stem, values=tuple(map(shifted, label.values)))

    return replace(second, text=opening + second.text, labels=(*first.labels, *map(moved, second.labels)))


def _turn_example(tokenizer: Tokenizer, turn: Turn, rng: random.Random) -> Example:
    message = network.tokenize(tokenizer, turn.text)
    starts = np.array([start for start, _ in message.offsets])

    def within(span: Span) -> NDArray[np.intp]:
        return np.flatnonzero((starts >= span[0]) & (starts < span[1]))

    target = np.full((len(starts), FIRST_FLAG + len(network.FLAGS)), IGNORED)
    target[:, TAG], target[:, STEM] = network.OUTSIDE, 0
    for label in turn.labels:
        rows = within(label.span)
        target[rows, TAG], target[rows[:1], TAG] = network.INSIDE, network.BEGIN
        target[rows, VALUE] = 0
        for value in label.values:
            target[within(value), VALUE] = 1
        if label.stem:
            target[within(label.stem), STEM] = 1
        target[rows, LEAD] = network.LEADS.index(label.lead)
        target[rows, KIND] = network.KINDS.index(label.kind)
        target[rows, FIRST_FLAG:] = [flag in label.flags for flag in network.FLAGS]
    ids = [_MASK if rng.random() < 0.02 else id for id in message.ids]
    given = network.turn_input(network.tokenize(tokenizer, turn.question).ids, ids)
    padding = (len(given.ids) - len(ids) - 1, 1), (0, 0)
    return Example("turn", given, np.pad(target, padding, constant_values=IGNORED))


def relation_examples(
    tokenizer: Tokenizer, people: Sequence[Person], encoder: Encoder, rng: random.Random
) -> Iterator[Example]:
    """The written pairs, and some that follow from them: most pairs that a judge meets have no bearing on each other."""

    def example(known: str, new: str, right: tuple[int, ...]) -> Example:
        target = np.array([relation in right for relation in (DISTINCT, REPEAT, CHANGE)], np.int64)
        if rng.random() < 0.5:  # as `observe` stores them; `add` leaves them as written
            then = date(2024, 1, 1) + timedelta(rng.randrange(1500))
            later = then + timedelta(rng.randrange(60) if right == (CHANGE,) else 0)
            known, new = write_out(known, then), write_out(new, later)
        return Example("relation", network.pair_input(tokenizer, known, new), target)

    for person in people:
        vectors = encoder.documents([fact.text for fact in person])
        for place, fact in enumerate(person):
            wordings = [text for mark, text in fact.statements if mark == "="]
            cosines = encoder.documents([fact.text, *(text for _, text in fact.statements)])[1:] @ vectors.T
            cosines[:, place] = -1
            for (mark, text), nearest in zip(fact.statements, cosines.argmax(axis=1), strict=True):
                if mark == ">" and wordings and rng.random() < 0.25:
                    yield example(rng.choice(wordings), text, (CHANGE,))
                else:
                    yield example(fact.text, text, _RELATIONS[mark])
                if nearest != place and rng.random() < (0.5 if mark == ">" else 0.15):
                    yield example(person[nearest].text, text, (DISTINCT,))
                if mark == "." and rng.random() < 0.1:
                    yield example(text, fact.text, _STILL_TRUE)


def tells_examples(tokenizer: Tokenizer, people: Sequence[Person], rng: random.Random) -> Iterator[Example]:
    for person in people:
        for fact in person:
            for mark, text in fact.statements:
                yield Example(
                    "tells", network.pair_input(tokenizer, fact.text, text), np.array([mark == "!"], np.int64)
                )
                other = rng.choice(person)
                if other is not fact and mark == "!" and rng.random() < 0.4:
                    yield Example("tells", network.pair_input(tokenizer, other.text, text), np.array([0]))
