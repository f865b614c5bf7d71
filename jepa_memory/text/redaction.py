"""Finding a statement's words in other text, and cutting them out."""

from collections.abc import Iterable, Sequence

import regex

from jepa_memory.records import Span
from jepa_memory.text.sentences import sentence_spans
from jepa_memory.text.words import JAPANESE, word_pattern

ERASED, OUTDATED = "[erased]", "[outdated]"

# Japanese words are runs of kanji or of katakana; the hiragana between them is mostly grammar.
_WORD = regex.compile(r"[\u30a1-\u30ff]{2,}|[\u3400-\u9fff]+|" + word_pattern(JAPANESE), regex.V1)
_UNSPACED = regex.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")  # Thai, Lao, Burmese and Khmer
_NGRAM = 6  # characters that count as a word in those scripts; shorter runs recur by chance
# Words that say nothing of a person without the words beside them.
_PLAIN_WORDS = """
    about actually after again all allergic allergy also always am an and any anymore are aren as at be
    because been before being best big both but by call called can cannot could day days did didn dislike
    dislikes do does doesn doing don dont drink drinks each eat eats enjoy enjoys erased ever every favorite
    favourite few food for from get gets go goes going good got had has hate hates have haven having he her
    here hers him his how if im in into is isn it its ive just know last like liked likes live lived lives
    living ll longer lot love loved loves made make many me mine more most moved much my name named need never
    new next no not now of off often oh ok okay old on one only or other our out over own plan planning play
    plays please prefer prefers re really remember said she should since so some still than thanks that the
    their them then there these they thing things think this those time to today too up us use used user
    usually ve very want wants was wasn way we week well went were what when where which while who why will
    with without won work worked working works would year years yes yesterday you your yours 私 僕 好 大好 嫌 住 名前
    毎日 今
"""
_PLAIN = frozenset(_PLAIN_WORDS.split())


def topic_words(text: str) -> set[str]:
    return {word.casefold() for word in _WORD.findall(text) if len(word) > 1 or word >= "\u3400"} - _PLAIN


def _with_ngrams(words: set[str]) -> set[str]:
    """Add the character n-grams of words in scripts without spaces, where a "word" is a whole phrase."""
    phrases = filter(_UNSPACED.search, words)
    return words | {each[start : start + _NGRAM] for each in phrases for start in range(len(each) - _NGRAM + 1)}


class Redactor:
    """Finds statements' traces in other text: sentences with all of one's words, and words no surviving text has."""

    def __init__(self, statements: Iterable[str], surviving: Iterable[str]) -> None:
        self._statements = {statement.casefold().strip(" .!") for statement in statements} - {"", ERASED}
        self._topics = [words for statement in self._statements if (words := topic_words(statement))]
        self._distinctive = _with_ngrams(set().union(*self._topics))
        for text in surviving:
            folded = text.casefold()
            if any(word in folded for word in self._distinctive):
                self._distinctive -= _with_ngrams(topic_words(text))

    def words(self, text: str) -> list[Span]:
        folded = text.casefold()
        present = [word for word in self._distinctive if word in folded]
        if not present:
            return []
        # A plural holds the word, and so does a longer run of kanji; "art" in "start" is chance.
        inner = [word for word in present if len(word) >= _NGRAM or (len(word) > 1 and word >= "\u30a1")]
        whole = {*present, *(word + "s" for word in present)}
        found = ((match[0].casefold(), match.span()) for match in _WORD.finditer(text))
        return [span for word, span in found if word in whole or any(part in word for part in inner)]

    def sentences(self, text: str) -> list[Span]:
        folded = text.casefold()
        topics = [words for words in self._topics if all(word in folded for word in words)]
        spans = sentence_spans(text) if topics else []
        bare = [(start, start + len(text[start:end].rstrip(".!?。！？"))) for start, end in spans]  # the stop stays
        return [span for span in bare if any(words <= topic_words(text[slice(*span)]) for words in topics)]

    def echoes(self, text: str) -> list[Span]:
        return self.sentences(text) + self.words(text)

    def __contains__(self, text: str) -> bool:
        return bool(self.echoes(text)) or any(statement in text.casefold() for statement in self._statements)


def cut(text: str, spans: Sequence[Span], mark: str) -> str:
    for start, end in reversed(merged(spans)):
        text = text[:start] + mark + text[end:]
    return text


def moved(span: Span, cuts: Sequence[Span], mark: str) -> Span:
    """Where a span lies after `cut`. An end inside a cut takes in its whole mark."""
    start, end = span
    for first, last in reversed(merged(cuts)):
        shift = len(mark) - (last - first)
        start = start + shift if start >= last else min(start, first)
        end = max(end, last) + shift if end > first else end
    return start, end


def merged(spans: Sequence[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
