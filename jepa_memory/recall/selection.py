"""Chooses, from what a search ranks, the memories that are worth a place in a prompt."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from jepa_memory.extraction import question_in
from jepa_memory.extraction.kinds import INSTRUCTION
from jepa_memory.extraction.reader import with_question
from jepa_memory.recall.browse import Filter
from jepa_memory.recall.outdated import still_true, with_corrections
from jepa_memory.recall.search import rank
from jepa_memory.records import Hit, Record, Where
from jepa_memory.retrieval import Query, floor
from jepa_memory.retrieval.bm25 import terms
from jepa_memory.text.redaction import ERASED
from jepa_memory.workspace.state import UserState
from jepa_memory.workspace.users import Reading

_TOKENS_PER_HIT = 16  # few enough that the hits can always fill the budget
_FEWEST_HITS, _MOST_HITS = 20, 200
_SHARE_OF_BEST = {"fact": 0.25, "message": 0.5}  # of the best calibrated score of its kind
_LOW_CONFIDENCE = 0.45  # a best score under which the request hardly needs a memory
_KEYWORD_MATCH, _COSINE_MATCH = 0.2, 0.3  # the signals from which a memory matches the query directly
_STRONG_MATCH = 0.4  # a stricter threshold on both, as for a request that seems to need no memory
_TOKENS_PER_UNMATCHED_FACT = 30  # of the budget, for each fact that is kept without a direct match
_UNMATCHED = 2  # messages that are kept without a direct match, and the least such allowance for facts
_LONG_MESSAGE = 350  # characters
_SHORT_ANSWER = 80  # characters
_LONGEST_GREETING = 120  # characters
_COURTESIES = frozenset(
    terms("""hi hiya hello hey yo good morning afternoon evening night bye goodbye see later thanks thank thx ty cheers
    lot ok okay cool great nice perfect awesome lol haha sure welcome problem worries anytime glad happy help assist
    today day anything else let know need please well fine image
    こんにちは こんばんは おはようございます ありがとうございます ありがとうございました
    どういたしまして おやすみなさい""")
)


def recall(
    reading: Reading,
    query: Query,
    buffer: Sequence[Record],
    where: Where,
    max_tokens: int,
    retriever: str,
    *,
    impersonal: bool,
) -> list[Hit]:
    """Return the hits to offer a prompt: ranked, pruned, and without what is no longer true."""
    state = reading.state
    corrections = {} if retriever == "raw" else reading.corrections
    rejected = {id for id, relevant in corrections.items() if not relevant}
    # An earlier copy of the query and its answer tell nothing new, yet match so well that all would pass the floor.
    repeated = frozenset(id for id in state.exchanges(query.text) if not corrections.get(id))
    k = min(max(max_tokens // _TOKENS_PER_HIT, _FEWEST_HITS), _MOST_HITS)
    threshold = floor(reading.checkpoint, retriever)
    # Twice as many, or a long history's messages would crowd out the facts.
    wanted = Filter(kinds=("fact", "message"), where=where, without=repeated)
    hits = rank(reading, query, wanted, 2 * k, retriever, threshold)
    if any(_matches_only_today(hit, query) for hit in hits):  # there may be any number, so facts are ranked apart
        facts = rank(reading, query, replace(wanted, kinds=("fact",)), k, retriever, threshold)
        hits = sorted({hit.id: hit for hit in (*facts, *hits)}.values(), key=lambda hit: -hit.score)
    hits = [hit for hit in hits if state.kind_of(hit.id) != INSTRUCTION and _has_content(state, hit)]
    if threshold is not None:
        hits = _strong_matches(state, hits) if impersonal else _prune_weak_hits(state, hits, max_tokens)
    hits = sorted(hits, key=lambda hit: _matches_only_today(hit, query))[:k]
    hits = list(_with_questions(state, hits, repeated | rejected))
    hits = list(still_true(state, hits, rejected))
    hits = [replace(hit, text=hit.text.replace(ERASED, "…")) if ERASED in hit.text else hit for hit in hits]
    return with_corrections(state, buffer, hits, rejected)


def _has_content(state: UserState, hit: Hit) -> bool:
    """Whether a hit is more than a greeting, or than what erasure left."""
    if hit.kind == "fact" or hit.id in state.stated:
        return hit.text != ERASED
    rest = hit.text.replace(ERASED, "")
    return len(rest) > _LONGEST_GREETING or not _COURTESIES.issuperset(terms(rest))


def _strong_matches(state: UserState, hits: list[Hit]) -> list[Hit]:
    """Keep only the hits on the query's own subject, and their replies. It serves impersonal requests."""
    matched = [hit for hit in hits if _matches(hit, _STRONG_MATCH, _STRONG_MATCH)]
    kept = {hit.id for hit in matched}
    kept.update(state.with_replies([hit for hit in matched if hit.kind == "message"]))
    return [hit for hit in hits if hit.id in kept]


def _is_unrelated_paste(hit: Hit) -> bool:
    """Whether a hit is a user's long text with no strong match. The ranker learned on short ones, and overrates it."""
    long = hit.kind == "message" and hit.role == "user" and len(hit.text) > _LONG_MESSAGE
    undated = replace(hit, signals={**hit.signals, "date": 0.0})  # "tonight" matches all that was pasted today
    return long and not _matches(undated, _STRONG_MATCH, _STRONG_MATCH)


def _matches_only_today(hit: Hit, query: Query) -> bool:
    """Whether a message matches just by today's date, as all of today's do for "tonight", crowding facts out."""
    today = hit.kind == "message" and hit.at and query.now and hit.at.date() == query.now.date()
    date, keywords, raw = (hit.signals.get(name, 0) for name in ("date", "keywords", "raw"))
    return bool(today) and date >= _KEYWORD_MATCH and max(keywords, raw) < _STRONG_MATCH


def _prune_weak_hits(state: UserState, hits: list[Hit], max_tokens: int) -> list[Hit]:
    """Keep the hits near the best that match directly, and a few more. The threshold alone would fill any budget."""
    hits = [hit for hit in hits if hit.id in state.stated or not _is_unrelated_paste(hit)]
    if max((hit.score for hit in hits), default=0.0) < _LOW_CONFIDENCE:
        return hits[:_UNMATCHED]
    facts = _near_the_best([hit for hit in hits if hit.kind == "fact"])
    allowance = max(max_tokens // _TOKENS_PER_UNMATCHED_FACT, _UNMATCHED)
    kept = {hit.id for place, hit in enumerate(facts) if place < allowance or _matches(hit)}
    messages = _near_the_best([hit for hit in hits if hit.kind == "message"])
    unmatched = [hit for hit in messages if not _matches(hit) and kept.isdisjoint(state.stated.get(hit.id, ()))]
    near = [hit for hit in messages if _matches(hit)] + unmatched[:_UNMATCHED]
    kept.update(state.with_replies(near))  # a question matches a query far better than its answer does
    return [hit for hit in hits if hit.id in kept]


def _near_the_best(hits: list[Hit]) -> list[Hit]:
    return [hit for hit in hits if hit.score >= _SHARE_OF_BEST[hit.kind] * hits[0].score]


def _matches(hit: Hit, keywords: float = _KEYWORD_MATCH, cosine: float = _COSINE_MATCH) -> bool:
    """Whether a hit matches directly, by words, cosine, date or feedback, and not by the predictor alone."""
    signals = hit.signals
    by_words = max(signals.get("keywords", 0), signals.get("answers", 0)) >= keywords
    by_date = signals.get("date", 0) >= _KEYWORD_MATCH
    return by_words or signals.get("raw", 0) >= cosine or by_date or "feedback" in signals


def _with_questions(state: UserState, hits: list[Hit], excluded: frozenset[str]) -> Iterator[Hit]:
    """Yield the hits with the questions that they answer.

    An assistant's answer is followed by the user's message. A user's short answer quotes the question in its text.
    """
    found = {hit.id for hit in hits} | excluded
    for hit in hits:
        before = state.message_before(hit) if hit.kind == "message" else None
        if before and (before.role, hit.role) == ("assistant", "user") and len(hit.text) <= _SHORT_ANSWER:
            question = "" if hit.text.endswith("?") else question_in(before.text)
            hit = replace(hit, text=with_question(hit.text, question)) if question else hit
        yield hit
        if before and (before.role, hit.role) == ("user", "assistant") and before.id not in found:
            asked = Hit(**asdict(before), score=hit.score)
            if _has_content(state, asked):
                found |= {before.id}
                yield asked
