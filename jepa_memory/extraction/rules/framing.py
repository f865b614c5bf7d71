"""Strips what frames a statement and adds nothing to it: "oh well", "remember that", "the good news is", "lol"."""

from dataclasses import dataclass

from jepa_memory.extraction.lexicon import FILLERS, tidy
from jepa_memory.extraction.rules.clauses import Clause
from jepa_memory.text.patterns import any_of, pattern

_FILLER = any_of([*sorted(FILLERS), "by the way", "for the record", "just so you know", "of course", "in fact"])
_OPENING = pattern(rf"(?:[^\w'\"“]|(?:{_FILLER}|you know|as(?! an? ))(?![\w'-])|\d{{1,2}}\))*+")
_AFTERTHOUGHT = any_of(r"""as well, too, though, tho, even, as, but for now, lol, haha\w*, btw, by the way, actually
    (?<!by )(?<!for )(?<!to )(?<!of )myself, either, in fact, you know, thanks, please, tbh""")
_CLOSING = pattern(rf"(?:[ ,]+{_AFTERTHOUGHT}| :-?[()DP]|[^\w)\"”'`%+#]+)$")

_REMEMBER = pattern(
    r"(?:(?:can|could|will) you (?:please )?)?(?:remember|don'?t forget|do not forget|keep in mind|note(?= that|:))"
    r"(?: that\b| this\b)?[:, ]*+(?!when|what|how|where|who|why|if|to\b|the time)"
)
_DID_I_MENTION = pattern(
    r"(?:did i|i forgot to|i should|have i) (?:mention(?:ed)?|say|tell you|told you)(?: that)? (?=(?:i|im|my)\b)"
)
_FRAME = pattern(
    any_of(r"""(?:that|this|it|which)(?:'s| is| was) (?:\w+ )?(?:why|because|when), (?:it )?(?:turns out|looks like)
        (?:the |my )?(?:\w+ ){0,2}(?:news|thing|problem|truth|part|reason) is
        (?:I'm|I am)(?: so| just| really)? (?:glad|happy|lucky|excited|thankful|grateful|proud to say)
        I (?:just )?(?:found out|reali[sz]ed?|admit|can't believe|(?:must|have to|will) (?:admit|say|confess))
        I (?:just )?(?:wanted|want|have) to tell you, (?:as )?you (?:may |might )?(?:know|remember), I'd say
        guess what, now that, ever since, good thing, believe it or not, to be honest, at least, in the end
        other than that, even though, speaking of \w+, however, then, besides, otherwise, right now""")
    + r"(?: that)?,? (?=(?:I|we|my|our)\b)"
)
# One cannot be wrong about one's own tastes and intentions, so "I think" before them is no hedge.
_OWN_MIND = any_of(r"""my fav, (?:[\w']+ ){1,5}(?:is|are|would be) (?:\w+ ){0,3}my fav
    I(?:'ll|'m going to| am going to| will| might| may| want| need| (?:\w+ly )?(?:like|love|prefer|enjoy))\b""")
_I_THINK = pattern(
    r"I (?:really |do |also )?(?:think|guess|feel like|suppose|figured?|know|find|would (?:have to )?say)(?: that)? "
    rf"(?={_OWN_MIND})"
)
_QUESTION = pattern(
    r"(?:what|how|why|where|who|which|when(?! (?:i|we|it|my)\b))\b"
    r"|(?:do|does|did|is|are|am|was|can|could|should|would|will|have) (?:i|you|u|we|my|it|that|there)\b"
)


@dataclass(frozen=True, slots=True)
class Statement:
    text: str
    span: tuple[int, int]
    asks: bool
    to_remember: bool  # the writer said "remember that"


def without_fillers(text: str) -> str:
    return _OPENING.sub("", text, count=1)


def unframed(clause: Clause) -> Statement:
    said = without_fillers(clause.text)
    remember = _REMEMBER.match(said)
    if request := remember or _DID_I_MENTION.match(said):
        said = said[request.end() :]
    if frame := _FRAME.match(said) or _I_THINK.match(said):
        said = said[frame.end() :]
    end = clause.start + len(clause.text)
    text = _trimmed(said)
    # "Any ideas, since I'm vegan?" and "Did I mention I'm vegan?" state something, for all their question marks.
    asks = bool(_QUESTION.match(text)) or (clause.asks and not request and clause.joiner not in ("because", "since"))
    return Statement(text, (end - len(said), end), asks, bool(remember))


def _trimmed(text: str) -> str:
    text = tidy(text)
    while closing := _CLOSING.search(text, max(0, len(text) - 30)):
        text = text[: closing.start()]
    return text if "(" in text else text.rstrip(")")
