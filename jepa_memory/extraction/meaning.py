"""A fact reduced to what it claims: its content words in a canonical form, and whether it denies them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from Stemmer import Stemmer

from jepa_memory.extraction.lexicon import JAPANESE, MONTHS, NUMBERS, RELATIVES, WEEKDAYS, any_of, pattern, tidy, words
from jepa_memory.extraction.synonyms import SYNONYMS

_FUNCTION = words("""i me my mine myself we us our a an the am is are was were be been being do does did of to in
    on at for with by as and that which who what it there this when how some any very really so quite pretty
    absolutely totally completely truly extremely super definitely just actually also too still currently now
    nowadays always every each per here originally doing having lot lots loads much well all ever anymore longer
    instead from again both ve s m re d during about anything""")
_ASIDE = re.compile(
    r"^(?:(?:ok(?:ay)?|oh|um+|uh|ugh|hey|yeah|yes|yep|so|well|btw|fyi|anyway|honestly"
    r"|again|also|and|but|plus|note|please"
    r"|reminder|remember|don't forget|keep in mind|by the way|for the record"
    r"|just so you know|just a reminder|in case you forgot"
    r"|(?:as|like) (?:i|you)(?:'ve)? (?:said|say|mentioned|told you|know)(?: before"
    r"| earlier)?|did i mention|you know|to repeat|once more|"
    r"(?:just )?(?:a )?(?:quick |friendly )?(?:reminder|heads up)|i (?:think i |may have |already )?(?:told you"
    r"|mentioned)"
    r"|in case (?:i|it) \w+(?:'t)? \w+(?: it)?|for (?:reference|context|what it's worth)|bear in mind|basically|sadly"
    r"|unfortunately)\b[,:! ]*)+"
    r"|,? \b(?:lol|haha|btw|tbh|by the way|you know|remember|though|as i said"
    r"|these days|at the moment|right now|as well"
    r"|any more|any longer|for a living|by (?:trade|profession)|of course|if you recall|just so you (?:know|remember)"
    r"|fyi|if that (?:helps|matters)"
    r"|like i said|as you know|unfortunately|sadly|for the record)\b|, (?:right|ok|okay)$"
)
_REWRITES = [
    (re.compile(source), replacement)
    for source, replacement in (
        (
            r"\b(?:can't|cannot) (?:stand|bear|abide)\b|\b(?:hat|dislik|loath|despis)(?:e|es|ed)\b|\bdetests?\b",
            "not like",
        ),
        (r"n't care for\b", " not like"),
        (r"\bcan't hear(?: anything)?(?= in| out of| with)", "am deaf"),
        (r"\b(?:crazy|mad|passionate|wild) about\b|\b(?:obsessed with|partial to|hobby(?: of mine)?)\b", "like"),
        (r"\bprone to\b|\b(?:was|have been|'ve been|has been|got) diagnosed with\b", " have"),
        (r"\b(?:stay|keep) away from\b|\bsteer clear of\b", "avoid"),
        (r"\b(?:unemployed|jobless|out of work)\b", "not work"),
        (r"\ban only child\b", "not have sibling"),
        (r"\bnever learn(?:ed|t)(?: how)? to\b", "not can"),
        (r"\bcommute by\b", "go to work by"),
        (r"\b(?:is up|valid (?:until|till)|comes? to an end)(?= in| on|(?<=l) )|\bexpires\b|\bruns out\b", "ends"),
        (r"\bex (?=\w+er\b)", "no longer "),
        (r"\ba decade\b", "10 years"),
        (r"\ba fortnight\b", "2 weeks"),
        (r"\bhalf an hour\b", "30 minutes"),
        (r"\bgot (?=married|engaged|divorced)", "was "),
        (r"\bborn on (?!.*\d{4})", "birthday "),
        (r"\bcan't\b|\bcannot\b|\bunable to\b", "not can"),
        (r"\bwon't\b", "not will"),
        (r"n't\b", " not"),
        (r"'d like\b|'d love\b", " want"),
        (r"'ll\b", " will"),
        (r"\b(i|we)'ve (?=an? |no |\d)", r"\1 have "),
        (r"\b(?:have|has) (?=been\b|got\b|never\b|\w+ed\b|given\b|outgrown\b)", ""),
        (r"\b(bed|pay|lunch|dinner)(?:time|day)\b", r"\1"),
        (r"\b(?:a )?(?:big|huge|massive|avid|keen|great) (?=fan|lover|\w+er\b)|\bfalls? (?=on|in)|\ba member of", ""),
        (r"\b(?:like|love)s? (.+) (?:more|better) than\b", r"prefer \1 to"),
        (r"\bonce (?:a|per|every) ", ""),
        (r"\b(\d+)k\b", r"\g<1>000"),
        (r"(?<=\d) in the morning", " am"),
        (r"(?<=\d) (?:in the (?:afternoon|evening)|at night)", " pm"),
        (r"\bteetotal\w*", "not drink"),
        (r"\bnon-?(?=smoker|drinker|swimmer|driver)", "not "),
        (r"\bskips?\b(?= breakfast| lunch| dinner)", "not eat"),
        (r"\bdrink(ing)?$", "drink alcohol"),
        (r"\b(works?|working|employed) as\b", "is"),
        (r"\b(?:years?|yrs?)[ -]old\b|\baged?\b(?= \d)|\bo'clock\b", ""),
        (r"(?<=\d)(?:st|nd|rd|th)\b|(?<=\d),(?=\d{3})|(?<=\b[a-z])\.(?=[a-z]\b)|(?<=\d):00", ""),
        (r"(?<=\d) ?([ap])m\b", r" \1.m"),
        (r"\b(like|love|hate)s? me\b", r"\1 oneself"),
    )
]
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
    r"^(?:i|we|my(?: (?!is\b|are\b|has\b)[\w-]+){1,2}?) (?:just |once )?(?:was|were|had|did|went"
    r"|\w{2,}[^e\W]ed|took|ate|drove|ran|taught|wrote)\b"
    r"(?! (?:born|birthday|built|raised|brought|by|me\b|is\b|\w+ is\b))"
)
_PERFECT = re.compile(r"(?:'ve|\bhave|\bhas) (?:never |just |always )?(?:been|had|\w+ed)\b")
_WORD = re.compile(r"\d+(?:[.:/-]\d+)*|[ap]\.m|[^\W_]+[+#]*|[$€£%]|(?<![\w-])-(?=\d)")
_NAME = re.compile(r"(?<=\s)(?:[A-ZÀ-Þ]|[a-z][A-Z])\w+")
_DERIVED = re.compile(r"(?<=\w{4})(?:er|ist|ship)$")
_TENS = {
    word: 10 * count
    for count, word in enumerate(["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"], 2)
}
_NUMBERS = {word: count for count, word in enumerate(NUMBERS.split())} | _TENS
_NUMBER = re.compile(rf"\b({'|'.join(_NUMBERS)})(?:(?<=ty)[ -]({any_of(NUMBERS)}))?\b")
_DECISIVE = re.compile(
    rf"{any_of(f'{RELATIVES} {MONTHS} {WEEKDAYS}')}|left|right|before|after|without|want"
    r"|will|like|allergy|fear|morning|evening"
    r"|oneself|law|ex|step\w+|grand\w+|favorite"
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


@dataclass(frozen=True, slots=True)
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
    changed, added = bool(_CHANGE.search(text)), bool(_ADDITION.search(text))
    if JAPANESE.search(text):
        return _read_japanese(text, changed=changed, added=added)
    said = _NUMBER.sub(_digits, _ASIDE.sub("", re.sub(r"(?<=[a-z])-", " ", _unaccented(text.lower()))))
    perfect = _PERFECT.search(said)
    for source, replacement in _REWRITES:
        if source.search(said):  # most do not match, and a search costs less than a substitution
            said = source.sub(replacement, said)
    said, endings = _ENDING.subn("", said)
    said, denials = _DENIAL.subn("", said)
    phrases, canonical = _vocabulary()
    tokens = _WORD.findall(phrases.sub(lambda found: canonical[found[0]], said))
    content = [token for token in tokens if token not in _FUNCTION]
    sequence = tuple(stems(content))
    names = set() if text.isupper() else {_unaccented(name.lower()) for name in _NAME.findall(text)}
    decisive = frozenset(
        stem
        for word, stem in zip(content, sequence, strict=True)
        if word in names or stem[0].isdigit() or _DECISIVE.fullmatch(word) or _DECISIVE.fullmatch(stem)
    )
    past = None if perfect else not endings and bool(_PAST.match(" ".join(said.split())))
    return Meaning(
        sequence,
        frozenset(sequence),
        tuple(tokens),
        decisive,
        (endings + denials) % 2 == 1,
        endings > 0,
        past,
        changed,
        added,
    )


def stems(listed: Iterable[str]) -> list[str]:
    canonical = _vocabulary()[1]
    return [canonical.get(stem, stem) for stem in _stems(listed)]


def _stems(listed: Iterable[str]) -> list[str]:
    stemmer = Stemmer("english", 0)  # one per call: it is not thread-safe, and its cache would keep users' words
    return [_DERIVED.sub("", stem).removesuffix("e") or stem for stem in stemmer.stemWords(list(listed))]


@cache
def _vocabulary() -> tuple[re.Pattern[str], dict[str, str]]:
    """A pattern for the phrases that have a one-word synonym, and what each phrase or stem stands for."""
    canonical: dict[str, str] = {}
    phrases: dict[str, str] = {}
    for first, *others in SYNONYMS:
        phrases |= {entry: first for entry in others if " " in entry}
        canonical |= dict.fromkeys(_stems(entry for entry in (first, *others) if " " not in entry), first)
    return re.compile(rf"\b(?:{'|'.join(phrases)})\b"), canonical | phrases


def _digits(found: re.Match[str]) -> str:
    return str(_NUMBERS[found[1]] + _NUMBERS.get(found[2], 0))


def _unaccented(text: str) -> str:
    return text if text.isascii() else re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))


def _read_japanese(text: str, *, changed: bool, added: bool) -> Meaning:
    said = re.sub(r"(?<=[すだたる])(?:よね|よ|ね)$", "", _JAPANESE_SUBJECT.sub("", text.lower())).replace(
        "大好き", "好き"
    )
    ended = bool(re.search(r"[や辞]め|なくな", said))
    said, dislikes = re.subn(r"大?嫌い|苦手", "好き", said)
    said, denials = _JAPANESE_DENIAL.subn("", said)
    said = _JAPANESE_ENDING.sub("", said)
    tokens = tuple(token for token in _PARTICLE.split(said) if token)
    sequence = tokens[-1:] + tokens[:-1]
    negative = (dislikes + denials) % 2 == 1
    return Meaning(
        sequence, frozenset(tokens), sequence, frozenset(tokens), negative, ended, said.endswith("た"), changed, added
    )
