"""The reader: marks the spans of a message that state lasting facts, and mends each to stand alone."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import compress, groupby, pairwise
from typing import NamedTuple

import numpy as np
from tokenizers import Encoding

from jepa_memory.encoders import Array
from jepa_memory.extraction import network
from jepa_memory.extraction.candidates import Candidate
from jepa_memory.extraction.kinds import TRAITS
from jepa_memory.extraction.network import BEGIN, BORROWED, FLAGS, INSIDE, KINDS, LEADS, OUTSIDE, Network, softmax
from jepa_memory.records import Span
from jepa_memory.text.sentences import sentence_spans

ASKED = " (asked: "  # between a short answer and its question

_WINDOW = 160  # tokens of a long message that are read at once
_EDGE = 24  # tokens of its opening and of its close, which say whose words the middle is, and are read with each window
_INSIDE_BONUS = 2.5  # log odds in favour of taking a word in: in doubt, the user is quoted more fully
_LENGTHS, _FACT_BIAS = (25, 80), (0.6, -2.0)  # for a message of so many words, log odds in favour of a fact
_LEAD_THRESHOLD = 0.6  # below this, no words are put in front: a fragment is better than a garbled sentence
_VALUE_MARGIN = 1.0  # log odds, either way, from which the reader is sure whether a word is part of a value
_WORD = re.compile(r"\w+(?:['’.:/@+#-]\w+)*[+#]*|\S")  # no span starts or ends inside one
_PRONOUN = re.compile(r"(?i)(?:he|she|they|his|her|their)\b")
_SUBJECT = re.compile(r"(?i)(?:I|we|my|our|it|he|she|they|his|her|their)\b")
_LOOSE = " \t\r\n,;:.!?-–—…"  # at the ends of a span
_MISSPELT = re.compile(
    r"(?<![\w'./@-])(?:i(?:m|ve)?|(?:do|does|did|ca|wo|is|are|was|have|has)nt)(?![\w/@-]|\.\w)", re.ASCII
)
_SPELLING = {"i": "I", "im": "I'm", "ive": "I've", "Im": "I'm", "Ive": "I've"}


_Path = tuple["_Path", range] | None  # spans as a linked list, last first


class _Words(NamedTuple):
    text: str
    spans: list[Span]
    logits: Array  # [W, H] from each word's first token, except LAST, which is from its last

    def cut(self, first: int, last: int) -> Span:
        """The characters of these words, without loose punctuation."""
        start, end = self.spans[first][0], self.spans[last][1]
        while start < end and self.text[start] in _LOOSE and not self.text[start + 1 : start + 2].isdecimal():
            start += 1
        kept = self.text[start:end].rstrip(_LOOSE)
        sign = self.text[start + len(kept) : end].startswith("-") and re.search(r"\b(?:[ABO]|AB)$", kept)  # type A-
        return start, start + len(kept) + bool(sign)

    def runs(self, head: int, within: range) -> list[str]:
        """The runs of words that a yes-or-no head marks."""
        marked = groupby(within, lambda word: self.logits[word, head] > 0)
        runs = [list(run) for on, run in marked if on]
        return [text for run in runs if (text := self.text[slice(*self.cut(run[0], run[-1]))])]


class Reader:
    def __init__(self, model: Network) -> None:
        self._model = model

    def read(self, text: str, question: str = "", threshold: float = 0.5) -> list[Candidate]:
        """Find the facts and requests in a message. `question` is what the assistant asked just before it."""
        words = self._words(text, question)
        if not words.spans:
            return []
        # A long text has more places to be wrong in, and is more often pasted.
        words.logits[:, OUTSIDE] -= np.interp(len(words.spans), _LENGTHS, _FACT_BIAS)
        inside = 1 - softmax(words.logits[:, network.TAG])[:, OUTSIDE]  # [W]
        runs = [run for run in _runs(words.logits, threshold) if _confidence(inside[run]) >= threshold]
        found = [_candidate(words, run, _confidence(inside[run]), question) for run in _with_antecedents(words, runs)]
        return [fact for fact in found if any(map(str.isalnum, text[slice(*fact.span)]))]

    def _words(self, text: str, question: str) -> _Words:
        tokens = network.tokenize(self._model.tokenizer, text)
        asked = network.tokenize(self._model.tokenizer, question).ids
        ids, starts = tokens.ids, [start for start, _ in tokens.offsets]
        logits = [np.empty((0, network.KIND.stop), np.float32)]
        for start, end in _windows(text, tokens):
            opening, close = ids[: min(start, _EDGE)], ids[max(end, len(ids) - _EDGE) :]
            outputs, _ = self._model.run(network.turn_input(asked, opening + ids[start:end] + close))
            logits.append(outputs[-1 - len(close) - (end - start) : -1 - len(close)])
        outputs = np.concatenate(logits)  # [T, H]
        spans = [word.span() for word in _WORD.finditer(text)]
        first, after = np.searchsorted(starts, np.array(spans, np.intp).reshape(-1, 2).T)
        known = first < after  # the tokenizer drops control characters
        by_word = outputs[first[known]]
        by_word[:, network.LAST] = outputs[after[known] - 1, network.LAST]
        return _Words(text, list(compress(spans, known)), by_word)


def _windows(text: str, tokens: Encoding) -> Iterator[Span]:
    """Cut the tokens into windows, between sentences where that is possible."""
    starts = [start for start, _ in tokens.offsets]
    breaks = [bisect_left(starts, start) for start, _ in sentence_spans(text)] if len(starts) > _WINDOW else []
    cuts = [0]
    while len(starts) - cuts[-1] > _WINDOW:
        limit = cuts[-1] + _WINDOW
        last_break = breaks[bisect_right(breaks, limit) - 1] if breaks else 0
        cuts.append(last_break if limit - _WINDOW // 2 < last_break <= limit else limit)
    return pairwise([*cuts, len(starts)] if starts else [])


def _runs(logits: Array, threshold: float) -> list[range]:
    """Decode the likeliest spans (Viterbi). A low threshold makes staying outside costly."""
    tags = np.log(softmax(logits[:, network.TAG]) + 1e-9)
    tags[:, OUTSIDE] += np.log((threshold + 1e-3) / (1 - threshold + 1e-3)) - _INSIDE_BONUS
    ending = -np.logaddexp(0, -logits[:, network.LAST])  # log sigmoid
    going_on = -np.logaddexp(0, logits[:, network.LAST])
    # The best path so far that is between spans, and the best that is inside one, each with its spans.
    closed: tuple[float, _Path] = (0.0, None)
    opened: tuple[float, _Path, int] = (-np.inf, None, 0)
    for word, (tag, ends, goes_on) in enumerate(zip(tags.tolist(), ending.tolist(), going_on.tolist(), strict=True)):
        begun, continued = closed[0] + tag[BEGIN], opened[0] + tag[INSIDE]
        if begun >= continued:
            score, path, start = begun, closed[1], word
        else:
            score, path, start = continued, opened[1], opened[2]
        stays_out = closed[0] + tag[OUTSIDE]
        if stays_out >= score + ends:
            closed = (stays_out, closed[1])
        else:
            span = range(start, word + 1)
            closed = (score + ends, (path, span))
        opened = (score + goes_on, path, start)
    runs, path = [], closed[1]
    while path:
        path, run = path
        runs.append(run)
    return runs[::-1]


def _confidence(inside: Array) -> float:
    """The mean of a span's upper half of word probabilities: unsure edges do not make the fact itself unsure."""
    return float(np.sort(inside)[len(inside) // 2 :].mean())


def _candidate(words: _Words, run: range, confidence: float, question: str) -> Candidate:
    logits = words.logits[run].mean(axis=0)  # [H]
    flags = {flag for flag, logit in zip(FLAGS, logits[network.FLAG], strict=True) if logit > 0}
    kind = KINDS[int(logits[network.KIND].argmax())]
    last_word_kind = KINDS[int(words.logits[run[-1], network.KIND].argmax())]
    if kind in ("family", "pet") and last_word_kind == "allergy":
        kind, flags = "allergy", flags | {"other"}  # "My son is six. He's allergic to eggs" must be pinned
    span = words.cut(run[0], run[-1])
    said = _tidy(words.text[slice(*span)])
    if question and "?" in flags:
        text = with_question(said, question)
    else:
        text = f"{_lead(words, run, logits, said)} {said}".strip()
    topics = [topic for topic in ("food", "travel") if topic in flags]
    return Candidate(
        text=_capitalised(text),
        kind=kind,
        values=_values(words, run, kind, text),
        other="other" in flags,
        lasting="lasting" in flags,
        category=topics[0] if topics else TRAITS.get(kind, TRAITS["trait"]).category,
        confidence=confidence,
        span=span,
    )


def _values(words: _Words, run: range, kind: str, text: str) -> tuple[str, ...]:
    """What the profile lists. A habit is quoted whole, and so is an ailment with unsure edges: a piece misleads."""
    values = tuple(words.runs(network.VALUE, run))
    unsure = np.abs(words.logits[run, network.VALUE]).min() < _VALUE_MARGIN
    if values and (kind == "habit" or (kind == "health" and unsure)):
        return (text.removeprefix("I "),)
    return values


def _lead(words: _Words, run: range, logits: Array, said: str) -> str:
    """The words that a fragment needs in front: a subject, or some from earlier in the message."""
    if _SUBJECT.match(said) or said.lower().startswith(("being ", "as ")):
        return ""
    probabilities = dict(zip(LEADS, softmax(logits[network.LEAD]).tolist(), strict=True))
    if re.match(r"(?!bring)\w{2,}ing\b", said):
        probabilities["I'm"] += probabilities.pop("I")
    lead = max(probabilities, key=probabilities.__getitem__)
    if probabilities[lead] < _LEAD_THRESHOLD:
        return ""
    if lead != BORROWED:
        return lead
    stems = words.runs(network.STEM, range(max(run.start - 40, 0), run.start))
    stem = _tidy(stems[-1]) if stems else ""
    return re.sub(r" (?:in|at|as|for)$", "", stem) if said.startswith("with ") else stem


def _with_antecedents(words: _Words, runs: list[range]) -> list[range]:
    """Join a span that opens with "he" or "her" to the one just before it, without which it says nothing."""
    joined: list[range] = []
    for run in runs:
        if joined and run.start - joined[-1].stop <= 2 and _PRONOUN.match(words.text, words.spans[run.start][0]):
            run = range(joined.pop().start, run.stop)
        joined.append(run)
    return joined


def with_question(answer: str, question: str) -> str:
    return f"{answer}{ASKED}{question})"


def _capitalised(text: str) -> str:
    """Capitalise the first word, unless it is an address or a name such as iPhone."""
    return text[:1].upper() + text[1:] if re.match(r"[a-z']+(?:[ ,]|$)", text) else text


def _tidy(text: str) -> str:
    """Single spaces, a capital I, and the apostrophes that people leave out."""
    text = " ".join(text.replace("’", "'").split())
    return _MISSPELT.sub(lambda found: _SPELLING.get(found[0]) or f"{found[0][:-1]}'t", text)
