"""Whether two facts say the same. In doubt they do not: a twin costs a line, a wrong merge costs a fact."""

from itertools import groupby, pairwise, permutations

from jepa_memory.extraction.relations.meaning import Meaning, stem_set, stems

# Words that come and go as a sentence is recast: "I play the cello", "I'm a cello player".
LIGHT = """have go use user play call come time take keep can person man woman work run make done wear diet year
    follow up shift"""
# One of these may stand for another verb: "I have breakfast", "I eat breakfast".
_STAND_INS = frozenset(("have", "use", "take"))
_CONSUMING = "eat drink"
_ENGLISH = frozenset(("i", "my", "we", "our", "the"))
_OPPOSITE_WAYS = (({"out", "back", "off", "over"}, {"in", "on", "at"}), ({"from"}, {"to", "in", "at", "for"}))
_REORDERED = 0.55  # the least cosine at which a sentence may differ by light words
_RECAST = 0.8  # at which a recast sentence may differ by a word or two
_PADDED = 0.88  # at which it may be a word longer
_QUALIFIED = 0.94  # and at which that word may stand before a noun, as "dark" does in "dark chocolate"


def says_the_same(old: Meaning, new: Meaning, cosine: float) -> bool:
    if old.negative != new.negative or {old.past, new.past} == {True, False} or (new.ended and not old.ended):
        return False
    if _reversed(old, new) or _opposite_ways(old, new):
        return False
    gone, come = difference(old, new)
    if not gone and not come:
        return bool(old.sequence)
    # In a language that the rules do not know, the one extra word may be "not".
    if (gone | come) & (old.decisive | new.decisive) or _ENGLISH.isdisjoint(old.tokens + new.tokens):
        return False
    if swaps_a_word(old, new):
        verbs = stem_set(f"{LIGHT} {_CONSUMING}") - {"work"}
        return gone | come <= verbs and not _STAND_INS.isdisjoint(gone | come) and cosine >= _RECAST
    gone, come = gone - stem_set(LIGHT), come - stem_set(LIGHT)
    if not gone and not come:
        return cosine >= _REORDERED
    return _vouched_for(old, new, gone, come, cosine)


def _vouched_for(old: Meaning, new: Meaning, gone: frozenset[str], come: frozenset[str], cosine: float) -> bool:
    """The facts differ by words that no table holds. The more the new one adds, the higher the cosine must be."""
    shared = old.topic & new.topic
    if "allergy" in shared or len(gone) > 2 or len(shared - stem_set(LIGHT)) < min(len(gone), len(come) + 1):
        return False
    if new.changed and not old.changed:
        return False
    spare = max(len(gone), old.tokens[:1] != new.tokens[:1])  # words that recasting may have brought in
    if len(come) <= spare and (gone or new.sequence[-1] not in come):  # "my loan is huge" ends on its news
        return cosine >= _RECAST
    qualifies = any(first in come and second in shared for first, second in pairwise(stems(new.tokens)[2:]))
    return len(come) <= spare + 1 and cosine >= (_QUALIFIED if qualifies else _PADDED)


def difference(old: Meaning, new: Meaning) -> tuple[frozenset[str], frozenset[str]]:
    """The words that only the old fact has, and those that only the new one has; "hay fever" is "hayfever"."""
    gone, come = old.topic - new.topic, new.topic - old.topic
    for parts, wholes in ((gone, come), (come, gone)):
        if len(parts) <= 4:
            for first, second in permutations(sorted(filter(str.isalpha, parts)), 2):  # 1 and 2 do not make 12
                if not any(whole.startswith(first) for whole in wholes):
                    continue
                if joined := wholes & {*stems([first + second, f"{first}e{second}"]), first + second}:
                    gone, come = gone - joined - {first, second}, come - joined - {first, second}
    return gone, come


def swaps_a_word(old: Meaning, new: Meaning) -> bool:
    """The same sentence with other words in one place, as in "left ear" and "right ear"."""
    shared = old.topic & new.topic
    frames = [
        [word for word, _ in groupby(word if word in shared else "" for word in side.sequence)] for side in (old, new)
    ]
    return all(difference(old, new)) and frames[0] == frames[1] and "" in frames[0] and old.tokens[:1] == new.tokens[:1]


def _reversed(old: Meaning, new: Meaning) -> bool:
    """The same words with two of them exchanged: "tea to coffee", "coffee to tea"."""
    if sorted(old.tokens) != sorted(new.tokens) or "and" in old.tokens:
        return False
    moved = [first for first, second in zip(old.tokens, new.tokens, strict=True) if first != second]
    return len(moved) == 2 and len(old.tokens) > 3 and old.tokens.index(moved[1]) - old.tokens.index(moved[0]) != 1


def _opposite_ways(old: Meaning, new: Meaning) -> bool:
    """Small words can decide: "I owe Ana", "Ana owes me"; "I'm from Oslo", "I'm in Oslo"."""
    only = set(old.tokens) ^ set(new.tokens)
    if {"i", "me"} <= only and not {"by", "for", "to"} & only and not {"fear", "take"} & old.topic:
        return True
    if only in ({"out"}, {"off"}, {"to", "at"}):  # "I rent a flat", "I rent out a flat"
        return True
    return len(old.topic ^ new.topic) < 2 and any(only & one and only & other for one, other in _OPPOSITE_WAYS)
