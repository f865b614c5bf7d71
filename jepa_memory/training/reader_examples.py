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
from jepa_memory.extraction.reader import with_question
from jepa_memory.records import Span
from jepa_memory.text.dates import write_out

IGNORED = -100
# The columns of a token's targets. The flags come last.
TAG, LAST, VALUE, STEM, LEAD, KIND, FIRST_FLAG = range(7)

_RELATIONS = {"=": (REPEAT,), ">": (CHANGE,), ".": (DISTINCT,)}
_STILL_TRUE = (DISTINCT, REPEAT)
_MULTI_VALUED = ("like", "habit", "skill")
_NEIGHBOURS = 2
_SAMPLE_RATE = 0.2  # the share of the rival and the kindred pairs that an epoch has
PASTED = "traps"  # files of turns that change the meaning of any text beside them, so are not joined to others
_MASK = 103
_BEFORE = ("ok so", "btw", "oh and", "also", "yeah", "fyi", "like I said", "honestly", "well", "just so you know")
_AFTER = ("lol", "btw", "haha", ":)", "tbh", "by the way", "x", "you know", "!!", "as it happens")
# Facts of kinds from different groups have no bearing on each other. The kinds that are left out bear on any.
_TOPICS = (
    "name nickname",
    "age",
    "home origin",
    "job study skill",
    "family",
    "pet",
    "own",
    "instruction",
    "allergy health diet like dislike habit",
)
_TOPIC = {kind: topic for topic in _TOPICS for kind in topic.split()}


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
        *rival_examples(tokenizer, pairs, rng),
        *kindred_examples(tokenizer, turns, encoder, rng),
        *unrelated_examples(tokenizer, turns, encoder, rng),
        *tells_examples(tokenizer, tells, turns, rng),
    ]


def turn_examples(tokenizer: Tokenizer, turns: Sequence[Turn], rng: random.Random) -> Iterator[Example]:
    """One example a turn, augmented: some gain an irrelevant question or a preceding turn, and masked tokens."""
    plain = [turn for turn in turns if not turn.source.startswith(PASTED)]
    questions = [turn.question for turn in plain if turn.question]
    openings = [
        turn for turn in plain if not turn.question and not {":", "\n"} & set(turn.text) and not _is_private(turn)
    ]
    for turn in turns:
        if not turn.question and not _is_private(turn):
            if openings and rng.random() < 0.12:
                turn = _joined(rng.choice(openings), turn, rng.choice([" ", " ", "\n", "\n\n"]))
            if questions and len(turn.text.split()) > 4 and rng.random() < 0.2:
                turn = replace(turn, question=rng.choice(questions))
        yield _turn_example(tokenizer, turn, rng)


def _is_private(turn: Turn) -> bool:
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
        target[rows, TAG] = network.INSIDE
        target[rows[:1], TAG] = network.BEGIN
        target[rows, LAST] = 0
        target[rows[-1:], LAST] = 1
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
    """The written pairs, and some that follow from them."""
    for person in people:
        vectors = encoder.documents([fact.text for fact in person])
        for place, fact in enumerate(person):
            wordings = [text for mark, text in fact.statements if mark == "="]
            cosines = encoder.documents([fact.text, *(text for _, text in fact.statements)])[1:] @ vectors.T
            cosines[:, place] = -1
            for (mark, text), nearest in zip(fact.statements, cosines.argmax(axis=1), strict=True):
                known = rng.choice(wordings) if mark == ">" and wordings and rng.random() < 0.2 else fact.text
                yield _pair(tokenizer, known, text, _RELATIONS[mark], rng)
                if nearest != place and rng.random() < (0.45 if mark == ">" else 0.08):
                    yield _pair(tokenizer, person[nearest].text, text, (DISTINCT,), rng)
                if mark == "." and rng.random() < 0.06:
                    yield _pair(tokenizer, text, fact.text, _STILL_TRUE, rng)
                if rng.random() < 0.03:  # a change that is told twice is a repeat
                    yield _pair(tokenizer, text, _with_filler(text, rng), (REPEAT,), rng)


def rival_examples(tokenizer: Tokenizer, people: Sequence[Person], rng: random.Random) -> Iterator[Example]:
    """Pair changes with unrelated facts of the same person, so that sounding like a change is not enough."""
    for person in people:
        if len(person) <= 1:
            continue
        for fact in person:
            others = [other.text for other in person if other is not fact]
            for mark, text in fact.statements:
                if mark == ">" and rng.random() < _SAMPLE_RATE:
                    yield _pair(tokenizer, rng.choice(others), text, (DISTINCT,), rng)


def kindred_examples(
    tokenizer: Tokenizer, turns: Sequence[Turn], encoder: Encoder, rng: random.Random
) -> Iterator[Example]:
    """Pair tastes, habits and skills with their nearest neighbours, as still true: a person has many of each."""
    labels = ((turn, label) for turn in turns for label in turn.labels)
    facts = sorted({_fact_text(turn, label) for turn, label in labels if label.kind in _MULTI_VALUED and label.values})
    if len(facts) > _NEIGHBOURS:
        vectors = encoder.documents(facts)
        for text, cosines in zip(facts, vectors @ vectors.T, strict=True):
            for row in np.argsort(-cosines)[1 : 1 + _NEIGHBOURS]:
                if rng.random() < _SAMPLE_RATE:
                    yield _pair(tokenizer, facts[row], text, _STILL_TRUE, rng)


def unrelated_examples(
    tokenizer: Tokenizer, turns: Sequence[Turn], encoder: Encoder, rng: random.Random
) -> Iterator[Example]:
    """Pair facts on different topics, from the turns' labelled spans. Most pairs that the judge meets are such."""
    labels = ((turn, label) for turn in turns for label in turn.labels)
    facts = [(_fact_text(turn, label), _TOPIC[label.kind]) for turn, label in labels if label.kind in _TOPIC]
    vectors = encoder.documents([text for text, _ in facts])
    for row in rng.sample(range(len(facts)), len(facts) // 4):
        text, topic = facts[row]
        others = [other for other in rng.choices(range(len(facts)), k=6) if facts[other][1] != topic]
        if others:
            nearest = max(others, key=lambda other: float(vectors[other] @ vectors[row]))
            yield _pair(tokenizer, facts[nearest][0], text, (DISTINCT,), rng)
    if not facts:
        return
    for turn in rng.sample(turns, len(turns) // 20):
        if not turn.labels:  # what the reader lets through by mistake must retire nothing
            words = turn.text.split()
            start = rng.randrange(len(words))
            scrap = " ".join(words[start : start + rng.randint(1, 6)])
            yield _pair(tokenizer, rng.choice(facts)[0], scrap, (DISTINCT,), rng)


def _fact_text(turn: Turn, label: Label) -> str:
    said = turn.text[slice(*label.span)]
    if "?" in label.flags:
        return with_question(said, turn.question)
    lead = turn.text[slice(*label.stem)] if label.stem else label.lead
    return f"{lead} {said}"


def _with_filler(text: str, rng: random.Random) -> str:
    return f"{rng.choice(_BEFORE)} {text}" if rng.random() < 0.5 else f"{text} {rng.choice(_AFTER)}"


def _pair(tokenizer: Tokenizer, known: str, new: str, right: tuple[int, ...], rng: random.Random) -> Example:
    if rng.random() < 0.08:  # so that a tone of voice decides nothing
        new = _with_filler(new, rng)
    if rng.random() < 0.5:  # as `observe` stores them; `add` leaves them as written
        then = date(2024, 1, 1) + timedelta(rng.randrange(1500))
        later = then + timedelta(rng.randrange(60) if right == (CHANGE,) else 0)
        known, new = write_out(known, then), write_out(new, later)
    target = np.array([relation in right for relation in (DISTINCT, REPEAT, CHANGE)], np.int64)
    return Example("relation", network.pair_input(tokenizer, known, new), target)


def tells_examples(
    tokenizer: Tokenizer, people: Sequence[Person], turns: Sequence[Turn], rng: random.Random
) -> Iterator[Example]:
    """Examples of whether a sentence states a fact: the written ones, plus negatives from other facts and turns."""

    def example(fact: str, sentence: str, *, tells: bool) -> Example:
        return Example("tells", network.pair_input(tokenizer, fact, sentence), np.array([tells], np.int64))

    idle = [turn.text for turn in turns if not turn.labels and len(turn.text) < 80]
    for person in people:
        for fact in person:
            if idle:
                yield example(fact.text, rng.choice(idle), tells=False)
            for mark, text in fact.statements:
                yield example(fact.text, text, tells=mark == "!")
                other = rng.choice(person)
                if other is not fact and mark == "!" and rng.random() < 0.4:
                    yield example(other.text, text, tells=False)
