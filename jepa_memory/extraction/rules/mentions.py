"""What "he", "it", "they" and "there" stand for. A wrong guess is a false fact, so any rival cancels the guess."""

import re
from dataclasses import dataclass

from jepa_memory.extraction.lexicon import CAPITAL, MONTHS, RELATIVE, WEEKDAYS, words
from jepa_memory.text.patterns import any_of, pattern

# What a clause can name.
_OWN = pattern(r"(?:I|we|my|our)\b")
_MINE = r"\b(?:my|our|(?:have|had|got|adopted|rescued|bought) (?:an?|one|two|three|four|five|\d)) (?:[\w-]+ ){0,2}?"
_KIN = pattern(rf"{_MINE}({RELATIVE})\b(?!'(?!s name))")
_GROUP = pattern(rf"(?:{_MINE}|^the (?=kids))({RELATIVE}s|children|grandkids|puppies)\b(?!')")
_SOMEONE = pattern(rf"\b(?:an?|the|this|that|his|her|your) \w|\s{CAPITAL}(?-i:[a-z])|^{CAPITAL}\w+ \w+(?:s|ed)\b")
_PLACE = re.compile(r"\b(?:in|to|from|visit(?:ed|ing)?) ([A-Z][a-z]+(?: [A-Z][a-z]+)?)\b(?!')")
_UNNAMED_PLACE = re.compile(r"\b(?:in|at|to) (?:an?|the|my) ")
_TIMES = frozenset((*MONTHS, *WEEKDAYS, "christmas", "easter"))
_SMALL = any_of(r"""an?, the, my, our, to, of, for, with, at, in, on, from, by, about, and, but, or, so, that, which
    who, when, because, as, it, them, you, me, him, her, up, out, back, here, there, again, ago, now, too, very, is, are
    was, lot, bit, little, time, day, one, last, next, this, every, today, yesterday, recently, lately, \d\w*""")
_NOUN = rf"(?!{_SMALL}\b)[\w-]+"
_WHEN = any_of(r"(?:last|this|every) \w+, today, tonight, yesterday, recently, lately, now, (?:\w+ ){2,3}ago")
_TAKES_A_THING = any_of("love, like, enjoy, hate, play(?:ing)?, started, tried, (?:took|taken) up, collect, grow")
# A direct object with nothing after it but a time.
_THING = pattern(
    r"(?:I|we)\S*(?: (?:\w+ly|just|also|have|been))* "
    rf"(?:(?P<mine>(?:have|got|bought|own|drive) an?|\w+ (?:my|our))|(?P<definite>\w+ (?:an?|the))|{_TAKES_A_THING}) "
    rf"(?P<noun>{_NOUN}(?: {_NOUN}){{0,2}})(?: {_WHEN})?$"
)
_REMARK = re.compile(r"(?:It|They|That)(?:'\w+| is| was| are| were)(?: \w+){1,3}$")

# What can point back at it.
_PERSON = pattern(r"(?:(?P<owner>his|her|its(?= name))|s?he(?P<short>'?s)?)\b")
_AFTER_HER = any_of("to, an?, the, for, in, on, at, with, from, every, up, out, so, last, this")  # so not "her dog"
_PERSON_OBJECT = pattern(rf"\b(?:him|her(?=$| {CAPITAL}\w+$| {_AFTER_HER}\b))\b")
_MALE = words("husband boyfriend father dad brother son grandpa grandfather grandson uncle nephew")
_FEMALE = words("wife girlfriend mother mom mum sister daughter grandma grandmother granddaughter aunt niece")
_THEY = pattern(r"(?:(?P<owner>their)|they(?P<short>'re)?)\b(?!')")
_IT_IS = pattern(
    r"it(?:'s| is) "
    r"(?=called|named|an? (?!(?:\w+ )?(?:lot|bit|little|shame|pain|good|great|nice|long|way|idea|thing)\b))"
)
_IT_IS_MY_FAVOURITE = pattern(r"(?:it|that|they)(?:'s|'re| is| are) (?=(?:one of )?my (?:\w+ )?fav)")
_HANDLES = any_of("""(?:lov|lik|hat|us|driv|rid|mak)(?:e|ed|ing), bought, sold, built, made, had, buy, got
    (?:enjoy|play|rent|watch|read|eat|start|finish|paint|visit|cook|grow|collect|sell|wear|order|miss|learn)(?:ed|ing)?
    """)
_IT = pattern(rf"^((?:I|we)\S*(?: \w+){{0,3}}? {_HANDLES}) (it|them)\b(?!'| (?:is|was|when|if|that|here|there)\b)")
_THERE = pattern(r"\b(\w+) there\b(?!'| (?:is|are|was|were)\b)")
_GOING = words("go going went been move moved moving fly flew flying travel traveled drive drove back trip")
_TO_GO = pattern(r"\bto go(?: back)?$")


@dataclass
class Mentions:
    """What the message has named so far."""

    about_others: bool = False  # so a sentence with no subject need not be about the writer
    _person: str = ""
    _group: str = ""
    _thing: str = ""  # with its article
    _place: str = ""

    def note_question(self, question: str) -> None:
        """A question changes the subject, perhaps to a relative: "what can I get my dad? He's 70"."""
        kin = [found[1] for found in _KIN.finditer(question) if found[0].lower().startswith(("my ", "our "))]
        self._person = kin[0] if len(kin) == 1 else ""
        self._group = self._thing = self._place = ""

    def resolve(self, clause: str) -> str:
        """The clause with its pronouns spelt out. What it names is noted for the next."""
        resolved = self._subject(clause) or (clause.startswith(("I", "We")) and self._object(clause)) or clause
        if resolved == clause:
            self._note(clause)
        elif len(set(_KIN.findall(resolved))) > 1:
            self._person = ""
        if _OWN.match(resolved) or len(resolved.split()) > 3:
            self.about_others = not re.match(r"(?:I|We|It|That|Thank|You)", resolved)
        return resolved

    def _subject(self, clause: str) -> str:
        if (pronoun := _PERSON.match(clause)) and self._fits(pronoun[0]):
            rest = clause[pronoun.end() :]
            verb = " has" if rest.startswith((" been", " got")) else " is"
            ending = "'s" if pronoun["owner"] else verb if pronoun["short"] else ""
            return f"My {self._person}{ending}{rest}"
        if self._group and (pronoun := _THEY.match(clause)):
            ending = "'" if pronoun["owner"] else " are" if pronoun["short"] else ""
            return f"My {self._group}{ending}{clause[pronoun.end() :]}"
        if self._thing.startswith("my ") and not self._thing.endswith("s") and (pronoun := _IT_IS.match(clause)):
            return f"My {self._thing[3:]} is {clause[pronoun.end() :]}"
        if self._thing and (pronoun := _IT_IS_MY_FAVOURITE.match(clause)):
            verb = "are" if clause.startswith("They") else "is"
            return f"{self._thing[0].upper()}{self._thing[1:]} {verb} {clause[pronoun.end() :]}"
        return ""

    def _object(self, clause: str) -> str:
        if (pronoun := _PERSON_OBJECT.search(clause)) and self._fits(pronoun[0]) and not _KIN.search(clause):
            return f"{clause[: pronoun.start()]}my {self._person}{clause[pronoun.end() :]}"
        if self._thing and (found := _IT.match(clause)) and self._thing.endswith("s") == (found[2].lower() == "them"):
            return f"{found[1]} {self._thing}{clause[found.end() :]}"
        if self._place and (found := _THERE.search(clause)):
            verb = found[1].lower()
            link = "to " if verb in _GOING else "" if verb in ("it", "from", "visit", "visited") else "in "
            start = found.start() if verb == "it" else found.end(1) + 1
            return f"{clause[:start]}{link}{self._place}{clause[found.end() :]}"
        if self._place and _TO_GO.search(clause):
            return f"{clause} to {self._place}"
        return ""

    def _fits(self, pronoun: str) -> bool:
        other = _MALE if pronoun.lower().startswith(("she", "her")) else _FEMALE
        return bool(self._person) and self._person.lower() not in other

    def _note(self, clause: str) -> None:
        kin, group = set(_KIN.findall(clause)), _GROUP.search(clause)
        if kin or group or _SOMEONE.search(clause):
            self._person = kin.pop() if len(kin) == 1 else ""
            self._group = group[1] if group else ""
        elif re.search(r"\w{3}s\b", clause):  # any plural is a rival for "they"
            self._group = ""
        places = [place for place in _PLACE.findall(clause) if place.lower() not in _TIMES]
        if places or _UNNAMED_PLACE.search(clause):
            self._place = places[0] if len(places) == 1 else ""
        if not self._person and (thing := _THING.match(clause)):
            article = "my " if thing["mine"] else "the " if thing["definite"] else ""
            self._thing = article + thing["noun"]
        elif not _REMARK.match(clause):  # "it is great" leaves "it" what it was
            self._thing = ""
