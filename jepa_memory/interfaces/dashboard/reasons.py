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
    own = set(terms(hit.document)) if "keywords" in hit.signals else set()
    links = [(asked, found) for asked, found in matched if not own.intersection(terms(asked))]
    reasons = [*_keywords(own, query), *_prediction(hit, links), *_meaning(hit), *_reached(hit, _SIGNALS)]
    if "feedback" in hit.signals:
        reasons.insert(0, "You marked it as needed.")
    side = _reached(hit, _SIDE_SIGNALS)
    if not (reasons or side):
        return "No direct match. It is only among the nearest."
    return " ".join((reasons or ["No direct match."]) + side)


def _keywords(own: set[str], query: str) -> list[str]:
    shared = [word for word in dict.fromkeys(words(query)) if own.intersection(terms(word))]
    if shared:
        return ["Has the query's " + ", ".join(f"“{word}”" for word in shared[:_WORDS]) + "."]
    return ["Has words of the query."] if own else []


def _prediction(hit: Hit, links: Sequence[tuple[str, str]]) -> list[str]:
    """The words that the predictor matched, or else that its vector is near."""
    asked_for: dict[str, list[str]] = {}
    for asked, found in links[:_WORDS]:
        asked_for.setdefault(found, []).append(f"“{asked}”")
    if asked_for:
        pairs = (f"{' and '.join(asked)} with “{found}”" for found, asked in asked_for.items())
        return [f"The predictor matched {', '.join(pairs)}."]
    unpredicted = hit.signals.get("refined", hit.signals.get("raw", 0))
    near = hit.signals.get("predictor", 0) >= max(unpredicted + _GAIN, _RELATED)
    return ["Like the memory that the predictor expected."] if near else []


def _meaning(hit: Hit) -> list[str]:
    raw = hit.signals.get("raw", 0)
    if raw >= _CLOSE:
        return ["Close in meaning."]
    return ["Loosely related in meaning."] if raw >= _RELATED else []


def _reached(hit: Hit, signals: dict[str, tuple[float, str]]) -> list[str]:
    return [reason for name, (least, reason) in signals.items() if hit.signals.get(name, 0) >= least]
