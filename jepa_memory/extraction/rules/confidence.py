"""How likely an English clause is to state a lasting fact about its writer, judged by its grammar."""

import re

from jepa_memory.extraction.lexicon import AUXILIARIES, CAPITAL, RELATIVE, words
from jepa_memory.extraction.rules.clauses import is_verb
from jepa_memory.text.patterns import any_of, pattern

NO_FACT = 0.0
ELSEWHERE = 0.2  # about what might be, the listener or the task in hand
SMALL_TALK = 0.3
LIKELY = 0.6
PLAIN = 0.9  # a taste, a possession or a role

_ADVERB = any_of(r"""really, just, also, actually, still, do, did, even, totally, absolutely, definitely, currently, now
    recently, so, very, super, too, pretty, quite, kind of, kinda, only, mostly, finally, already, simply, honestly
    truly, a bit, a little, sure(?= (?:do|am|did|love|like|enjoy)\b), always, usually, often, sometimes, rarely
    not, don't, didn't, can't, cannot, can, haven't, never, no longer""")
# The subject and all that stands between it and the verb, or what follows "I am".
_LEAD = pattern(
    r"(?:I|we|(?:my|the) \w+ and I)(?P<be>'m|'re| am| are| was| were)?(?:'ve| have(?= been| never| always| not))?\b"
    rf"(?: {_ADVERB}\b(?!'))*(?P<been> been)? ?"
)

# Verbs of the conversation itself.
_OPINION = any_of(rf"""think, thought, guess, bet, agree, understand, knew, mean, meant, suppose, wonder\w*, imagine
    hear, (?:have )?heard, feel, felt, feeling, doubt, figured?, mind, blame, reali[sz]ed?, assumed?, expected, wish
    hop(?:e|ing)(?! to (?!hear|talk|chat|see you)), see(?! (?:an?|my) ), know(?! how to| {CAPITAL}), believe(?! in)
    care(?! for| about), get (?:it|that|this|what|why|how), have no (?:idea|clue)""")
_COURTESY = any_of(r"""appreciate, thank, apologi[sz]e, promised?, shall, gotta, said, say, told
    forgot, forget, remember, (?:have|got) to (?:go(?! (?:to|back|for) )|run|say|admit|ask|agree|try|check|look)
    (?:have had|have|had) an? (?:\w+ )?(?:good|great|nice|busy|long|fun|rough) (?:day|week|weekend|time)""")
_REQUEST = any_of(r"""ask, asking, asked, needed, tried (?:to|\w+ing)
    trying to (?:find|figure|understand|fix|get|install)
    need(?! to (?:buy|lose|save|move|sell|study|start|(?:get|find) (?:an? new|my|back))| (?:an? new|glasses))
    looking for(?! (?:an? )?(?:new )?(?:job|work|apartment|flat|house|place to live))
    have (?:an?|two|some) (?:\w+ )?(?:questions?|idea|problem|issue|request)
    want(?:ed)? (?:you|some|an? (?:list|recipe|summary|\w+ (?:for|that|of|with)))
    want(?:ed)? to (?:know|ask|see if|say|hear|understand|talk|check)""")
_TALK = pattern(rf"(?:{_OPINION}|{_COURTESY}|{_REQUEST})\b")

# What follows "I am" and will not be true tomorrow.
_FEELING = any_of("""good, fine, well, great, ok, okay, alright, all right, sorry, glad, happy, happier, better, bad
    sure, certain, tired, bored, hungry, sleepy, curious, confused, lost, stuck, afraid(?! of), busy, jealous, sad
    awesome, wonderful, fantastic, exhausted, impressed, surprised, lucky, aware, able, thankful, grateful, thrilled
    blessed, stoked, dying, dead, starving, an idiot, an? (?:moron|fool|genius), stupid, dumb, the same, no expert
    (?:excited|nervous|proud)(?! (?:about|for|of) (?:my|our) )""")
_DOING = any_of(rf"""here, back, done, ready, home, at work, kidding, joking, relaxing, chilling, sitting, hanging
    waiting, talking, chatting, enjoying, about to, up for, with you, interested to, \d+ min\w*, thinking(?! of| about)
    doing(?! (?:an?|my|\w+ing) ), (?:watching|listening)(?! (?:to )?{CAPITAL}), eating, having(?! a baby| surgery)
    getting (?:errors|ready|better|tired|hungry|there|by), off to (?:go|bed|sleep|work)
    looking forward to (?:the weekend|hearing|seeing you)
    going to (?:go$|have to|assume|paste|ask|try(?! \w+ing| \w+ \w+ing)|check|bed)""")
_PASSING = pattern(rf"(?:{_FEELING}|{_DOING})\b")

_LASTING = pattern(
    any_of(r"""love, like, enjoy, prefer, adore, hate, dislike, stand, lived?, work(?:ed)?, have, own, study, teach
        speak, play, eat, drink, drive, grew, moved, used to, go by, born, allergic, intolerant, lactose, an?, from
        into, married, single, divorced, retired, vegan, vegetarian, \d+, collect, volunteer""")
    + r"\b"
)
_NO_OBJECT = words("drink drive work teach volunteer retired")
_HOW_MUCH = pattern(r" (?:a lot|much|often|sometimes)$")
_HEDGE = pattern(r"I (?:think|believe|suspect|feel like)(?: that)? (?=I'm|I am|I have|I've|my )")
_REACTION = pattern(r"(?:feel|get) \w+ (?:when|whenever|after|before|if) ")
_MODAL = pattern(r"(?:I|we)(?:'d|'ll| (?:\w+ )?(?:would|could|should|might|may|must|will)(?:n't)?)\b")
_AMBITION = any_of(r"visit, learn, work, travel, live, move, become, own, go, open, see, be an?, have an?, try \w+ing")
_UNDERTAKING = any_of("buy, adopt, apply, join, sell, retire, move, start, sign up, book, go to, (?:plan|get|take) an?")
_INTENTION = pattern(
    any_of(rf"""(?:'ll| will) (?:be (?:\w+ing|in|at|away|\d+)|fly|visit|graduate|turn|travel)
        (?:'ll| will| might| may)(?: probably| just)? (?:{_UNDERTAKING}|take my)
        d rather, d (?:really )?love an?, d (?:really )?(?:like|love) to (?:{_AMBITION}|{_UNDERTAKING})""")
    + r"\b"
)

_VAGUE = words("""it that this them those these there here one ones some any so too much lot lots a an the to of
    for with at in on about all very really well more most same both either thing things stuff something
    anything nothing him her do doing did does be been is are was not right now yet ever never before again
    though as but and or out up go try time good great idea way sometimes often times many few kind sound sounds
    what how i my me able far someday sometime else other others done mostly""")
_THIS_TIME = r" (?:week|month|year|morning|summer|winter|spring|fall|autumn|evening|afternoon|\w+day|weekend|past)"
_POINTING = pattern(rf"\b(?:it|them|those|these(?! days)|that|there|him|he|she|they|one$|this(?!{_THIS_TIME}))\b")
# A pronoun so early that nothing in the clause can be what it points at.
_DANGLING = pattern(
    rf"(?:\S+ )?{_POINTING.pattern}"
    r"|(?:(?!(?:an?|my|our|and|but) )\S+ ){0,4}(?:it|them|him|they|there|(?:that|into|about)$)\b"
)
_ANYONE = pattern(r"we (?:all|can|both|have to|need|must|never know|do|last)\b")  # people in general
_ADDRESSING = pattern(r"\b(?:you|your|yours|you're|u|ur|yourself)\b")
_WORKPIECE = any_of(r"""\w*error, exception, traceback, bug, command(?! line), function, variable, output
    dataframe, array, query, snippet, file, log(?! cabin), config
    (?:first|second|third|last) (?:option|version|one)""")
# About the task in hand and not the writer: "I ran the command", "my function returns None".
_SHOP_TALK = pattern(rf"\b(?:(?:an?|the|this|that|my) (?:\w+ )?{_WORKPIECE}|line \d+)\b")

_OWNED = pattern(rf"(?:my|our) (?:[\w-]+ ){{0,2}}(?:{RELATIVE}s?|name|fav\w*|job|birthday|hobb\w+)\b")
_NOT_OWNED = pattern(
    "my "
    + any_of(r"""question, point, bad, guess, apolog\w+, pleasure, goodness, god, gosh, day, mistake, code, script
        last message, (?:password|pin)(?= is)""")
    + r"\b"
)
_DOING_WELL = pattern(
    r" (?:is|are|was|been) (?:doing |going )?(?:pretty |very |really )?(?:good|great|well|fine|ok|okay)$"
)
# The writer as the object: "pizza is my favourite food", "dairy upsets my stomach".
_AFFECTS_ME = any_of(r"""(?:is|are) (?:\w+ )?(?:one of )?my, runs? in my, tastes? [\w ]+ to me
    (?:gives?|gave|makes?|keeps?|helps?|relaxes|calms|scares?|bores?|terrif\w+|stress\w*) me
    (?:upsets?|wrecks?|triggers?|hurts?|makes?|sets? off) my""")
_NO_TOPIC = any_of("""it, that, this, there, they, he, she, those, these, here, which, what
    give, make, keep, tell, show, help, let, find, please""")
_ABOUT_ME = pattern(rf"(?!{_NO_TOPIC}\b)(?:[\w'-]+,? ){{1,6}}?{_AFFECTS_ME}\b")
_THE_ONE_THAT_I = pattern(r"the (?:last|only|first|best) (?!thing|time|way|reason)\w+ (?:\w+ )?I\b.* (?:is|was|are) \w")


def confidence(clause: str) -> float:
    tokens = _words(clause)
    if len(tokens) < 2:
        return NO_FACT
    if lead := _LEAD.match(clause):
        sure = _after_i(clause, lead)
    elif tokens[0] in ("my", "our") or tokens[:3] == ["one", "of", "my"]:
        sure = _after_my(re.sub(r"(?i)^one of ", "", clause))
    elif _THE_ONE_THAT_I.match(clause):
        sure = SMALL_TALK if _POINTING.search(clause) else LIKELY
    else:
        sure = LIKELY if _ABOUT_ME.match(clause) else NO_FACT
    if _ADDRESSING.search(clause) or _SHOP_TALK.search(clause):
        # "I prefer that you keep it short" is still a preference.
        return min(sure, LIKELY if clause.startswith("I prefer") else ELSEWHERE)
    return sure


def _words(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower())


def _after_i(clause: str, lead: re.Match[str]) -> float:
    if _MODAL.match(clause):
        return LIKELY if _INTENTION.search(clause) and not _POINTING.search(clause) else ELSEWHERE
    predicate, after_be = clause[lead.end() :], bool(lead["be"] or lead["been"])
    if _says_nothing(predicate, after_be=after_be):
        return SMALL_TALK
    if hedge := _HEDGE.match(clause):
        return LIKELY if confidence(clause[hedge.end() :]) == PLAIN and " going " not in clause else SMALL_TALK
    if _REACTION.match(predicate):
        return LIKELY
    if _TALK.match(predicate) or (after_be and _PASSING.match(predicate)):
        return SMALL_TALK
    if _DANGLING.match(predicate) or _ANYONE.match(clause):
        return SMALL_TALK
    return PLAIN if _LASTING.match(predicate) else LIKELY


def _says_nothing(predicate: str, *, after_be: bool) -> bool:
    """True for "love it a lot" and for a bare "love". A verb that needs no object, like "smoke", says something."""
    said = _words(_HOW_MUCH.sub("", predicate))
    if len(said) == 1 and not after_be:
        return said[0] in _VAGUE | AUXILIARIES or (said[0] not in _NO_OBJECT and bool(_LASTING.match(predicate)))
    return _VAGUE.issuperset(said if after_be else said[1:])


def _after_my(clause: str) -> float:
    tokens = _words(clause)
    verb = next((index for index, word in enumerate(tokens[2:], 2) if is_verb(word)), None)
    if verb is None and len(tokens) > 2 and tokens[1].endswith("s"):  # "my name's Ana", "my parents live abroad"
        verb = 1
    if verb is None and len(tokens) > 3 and _OWNED.match(clause):
        verb = 2
    if verb is None or _NOT_OWNED.match(clause):
        return NO_FACT
    empty = _VAGUE.issuperset(tokens[verb + 1 :]) and (tokens[verb] in AUXILIARIES or len(tokens) > verb + 1)
    dangling = tokens[-1] in ("it", "them", "that", "those") and len(tokens) < 7
    if empty or dangling or (tokens[verb] in AUXILIARIES and _DOING_WELL.search(clause)):
        return SMALL_TALK
    if not {"would", "could", "might"}.isdisjoint(tokens):
        return ELSEWHERE
    return PLAIN if _OWNED.match(clause) else LIKELY
