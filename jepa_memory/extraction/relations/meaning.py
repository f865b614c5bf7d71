"""A fact reduced to what it claims: its content words in a canonical form, and whether it denies them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import regex
from Stemmer import Stemmer

from jepa_memory.extraction.lexicon import JAPANESE, MONTH, RELATIVE, WEEKDAY, tidy, words
from jepa_memory.extraction.relations.synonyms import SYNONYMS
from jepa_memory.extraction.relations.wording import folded, plainly
from jepa_memory.text.patterns import any_of, pattern
from jepa_memory.text.words import word_pattern

_FUNCTION = words("""i me my mine myself we us our a an the am is are was were be been being do does did of to in
    on at for with by as and that which who what it there this when how some any very really so quite pretty
    absolutely totally completely truly extremely super definitely just actually also too still currently now
    nowadays always every each per here originally doing having lot lots loads much all ever anymore longer
    instead from again both ve s m re d during about anything""")
_DENIAL = re.compile(r"\b(?:not|no(?! longer)|never)\b")
_ENDING = re.compile(
    r"\b(?:no longer|(?<!am )(?<!'m )used to|stopped|quit|g[ai]ven? up|outgr[eo]wn?|finished(?= \w+ing)|stepped down"
    r"|resigned|cancell?ed|sold|gave away|got rid of|left(?= (?:my|the) job))\b"
)
_CHANGE = pattern(
    r"\b(?:now|nowadays|these days|any ?more|any longer|instead|switched|changed|new)\b"
    r"|今は|もう|になりました|になった|に変"
)
_ADDITION = pattern(r"\b(?:also|too|as well|another|a second|other)\b|も(?:大?好き|働|住)")
_PAST = re.compile(
    r"^(?:i|we|my(?: (?!is\b|are\b|has\b)[\w-]+){1,2}?) (?:just |once )?"
    r"(?:was|were|had|did|went|\w{2,}[^e\W]ed|took|ate|drove|ran|taught|wrote)\b"
    r"(?! (?:born|birthday|built|raised|brought|by|me\b|is\b|\w+ is\b))"
)
_PERFECT = pattern(r"(?:'ve|\bhave|\bhas) (?:never |just |always )?(?:been|had|\w+ed)\b")
_WORD = regex.compile(rf"\d+(?:[.:/-]\d+)*|[ap]\.m|{word_pattern()}[+#]*|[$€£%]|(?<![\w-])-(?=\d)", regex.V1)
_NAME = re.compile(r"(?<=\s)(?:[A-ZÀ-Þ]|[a-z][A-Z])\w+")
_DERIVED = re.compile(r"(?<=\w{3})([bdgmnpt])\1(?:er|ist)$|(?<=\w{4})(?:er|ist|ship)$")  # "drummer", "pianist"
_DECISIVE = re.compile(
    any_of(rf"""{RELATIVE}, {MONTH}, {WEEKDAY}, left, right, before, after, without, want, will, like, allergy, fear
        morning, evening, oneself, law, ex, step\w+, grand\w+, favorite""")
)

_JAPANESE_SUBJECT = re.compile(
    r"^(?:実は|やっぱり|今は|最近は?|もう|(?:私|僕|俺|わたし|ぼく)[はのも]|、)+|とても|すごく|本当に|もう|一番"
)
_JAPANESE_DENIAL = re.compile(
    r"(?:(?:では|じゃ|く)?(?:ありません|ない|なくなりました|なくなった)|ません|を?[や辞]め(?:ました|た))(?:です)?$"
)
_JAPANESE_ENDING = re.compile(
    r"(?:[てで]い?(?:ます|る)?|です|ます|だ|なんです|があ(?:ります|る)|になりました|になった|(?<=べ)る)$"
)
_PARTICLE = re.compile(r"(?<=[^\u3041-\u3096])[はがをにでともへの]|[はがをにでともへの](?=[^\u3041-\u3096])|[\W_]")


@dataclass(frozen=True, kw_only=True, slots=True)
class Meaning:
    sequence: tuple[str, ...]  # content words, the verb first
    topic: frozenset[str]  # the same, in no order
    tokens: tuple[str, ...]  # every word
    decisive: frozenset[str]  # names, numbers, people and the like, which no paraphrase alters
    negative: bool
    ended: bool  # "stopped", "no longer"
    past: bool | None  # None for the perfect, which agrees with both tenses
    changed: bool  # "now", "instead"
    added: bool  # "also", "too"


def read(text: str) -> Meaning:
    text = tidy(unicodedata.normalize("NFKC", text)).rstrip(".!。 ")
    return _read_japanese(text) if JAPANESE.search(text) else _read_english(text)


def _read_english(text: str) -> Meaning:
    said, endings = _ENDING.subn("", plainly(text))
    said, denials = _DENIAL.subn("", said)
    phrases, canonical = _vocabulary()
    tokens = _WORD.findall(phrases.sub(lambda found: canonical[found[0]], said))
    content = [token for token in tokens if token not in _FUNCTION]
    sequence = tuple(stems(content))
    names = set() if text.isupper() else {folded(name) for name in _NAME.findall(text)}
    decisive = frozenset(
        stem
        for word, stem in zip(content, sequence, strict=True)
        if word in names or stem[0].isdigit() or _DECISIVE.fullmatch(word) or _DECISIVE.fullmatch(stem)
    )
    return Meaning(
        sequence=sequence,
        topic=frozenset(sequence),
        tokens=tuple(tokens),
        decisive=decisive,
        negative=(endings + denials) % 2 == 1,
        ended=endings > 0,
        past=None if _PERFECT.search(text) else not endings and bool(_PAST.match(" ".join(said.split()))),
        changed=bool(_CHANGE.search(text)),
        added=bool(_ADDITION.search(text)),
    )


def _read_japanese(text: str) -> Meaning:
    said = _JAPANESE_SUBJECT.sub("", text.lower()).replace("大好き", "好き")
    said = re.sub(r"(?<=[すだたる])(?:よね|よ|ね)$", "", said)
    said, dislikes = re.subn(r"大?嫌い|苦手", "好き", said)
    said, denials = _JAPANESE_DENIAL.subn("", said)
    said = _JAPANESE_ENDING.sub("", said)
    tokens = tuple(token for token in _PARTICLE.split(said) if token)
    verb_first = tokens[-1:] + tokens[:-1]
    return Meaning(
        sequence=verb_first,
        topic=frozenset(tokens),
        tokens=verb_first,
        decisive=frozenset(tokens),
        negative=(dislikes + denials) % 2 == 1,
        ended=bool(re.search(r"[や辞]め|なくな", text)),
        past=said.endswith("た"),
        changed=bool(_CHANGE.search(text)),
        added=bool(_ADDITION.search(text)),
    )


@cache
def stem_set(listed: str) -> frozenset[str]:
    """For the rules' own word lists. It is cached, so it must never be given a user's words."""
    return frozenset(stems(listed.split()))


def stems(listed: Iterable[str]) -> list[str]:
    canonical = _vocabulary()[1]
    return [canonical.get(stem, stem) for stem in _stems(listed)]


def _stems(listed: Iterable[str]) -> list[str]:
    stemmer = Stemmer("english", 0)  # one per call: it is not thread-safe, and its cache would keep users' words
    return [_DERIVED.sub(r"\1", stem).removesuffix("e") or stem for stem in stemmer.stemWords(list(listed))]


@cache
def _vocabulary() -> tuple[re.Pattern[str], dict[str, str]]:
    """A pattern for the phrases that have a one-word synonym, and what each phrase or stem stands for."""
    canonical: dict[str, str] = {}
    phrases: dict[str, str] = {}
    for first, *others in SYNONYMS:
        phrases |= {entry: first for entry in others if " " in entry}
        canonical |= dict.fromkeys(_stems(entry for entry in (first, *others) if " " not in entry), first)
    return re.compile(rf"\b(?:{'|'.join(phrases)})\b"), canonical | phrases
