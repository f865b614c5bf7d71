"""Why a memory was recalled, in plain words."""

from collections.abc import Sequence

from jepa_memory.records import Hit
from jepa_memory.retrieval.bm25 import terms
from jepa_memory.text.words import words

_WORDS = 4  # named in one reason
_CLOSE, _RELATED = 0.3, 0.2  # cosines
_GAIN = 0.05  # in cosine, from which the prediction is nearer than the query itself
_SIGNALS = {  # the value from which each is worth a mention
    "speaker": (0.1, "Said by someone the query names."),
    "date": (0.2, "From the time that the query names."),
    "history": (_CLOSE, "Fits the earlier turns."),
    "answers": (1.5, "Answers a question like the query."),
    "fact": (_CLOSE, "States a fact that fits the query."),
}
_SIDE_SIGNALS = {  # these lift a memory, and are no match alone
    "session": (2.0, "Its conversation is on the subject."),
    "centroid": (1.0, "Its category fits."),
    "importance": (0.3, "Rated important."),
}


def matches(hit: Hit) -> bool:
    """Whether it has the query's words, meaning or date. A ranking cannot say: some memory always comes first."""
    signals = hit.signals
    return "keywords" in signals or signals.get("raw", 0) >= _CLOSE or signals.get("date", 0) >= _SIGNALS["date"][0]


def why(hit: Hit, query: str, matched: Sequence[tuple[str, str]]) -> str:
    """`matched` pairs a word of the query with the memory's word that the predictor found for it."""
    reasons = [*_wording(hit, query, matched), *_meaning(hit), *_reached(hit, _SIGNALS)]
    if "feedback" in hit.signals:
        reasons.insert(0, "You marked it as needed.")
    side = _reached(hit, _SIDE_SIGNALS)
    if not (reasons or side):
        return "No direct match. It is only among the nearest."
    return " ".join((reasons or ["No direct match."]) + side)


def _wording(hit: Hit, query: str, matched: Sequence[tuple[str, str]]) -> list[str]:
    reasons = []
    own = set(terms(hit.document)) if "keywords" in hit.signals else set()
    shared = [word for word in dict.fromkeys(words(query)) if own.intersection(terms(word))]
    if shared:
        reasons.append("Has the query's " + ", ".join(f"“{word}”" for word in shared[:_WORDS]) + ".")
    elif own:
        reasons.append("Has words of the query.")
    links = [f"“{asked}” with “{found}”" for asked, found in matched if not own.intersection(terms(asked))]
    if links:
        reasons.append(f"The predictor matched {', '.join(links[:_WORDS])}.")
    return reasons


def _meaning(hit: Hit) -> list[str]:
    reasons = []
    raw = hit.signals.get("raw", 0)
    if raw >= _RELATED:
        reasons.append("Close in meaning." if raw >= _CLOSE else "Loosely related in meaning.")
    if hit.signals.get("predictor", 0) >= max(hit.signals.get("refined", raw) + _GAIN, _RELATED):
        reasons.append("Like the memory that the predictor expected.")
    return reasons


def _reached(hit: Hit, signals: dict[str, tuple[float, str]]) -> list[str]:
    return [reason for name, (least, reason) in signals.items() if hit.signals.get(name, 0) >= least]
