"""English clauses that say something about the writer, rewritten to stand alone."""

from collections.abc import Iterator

from jepa_memory.extraction.candidates import Candidate
from jepa_memory.extraction.clauses import PROGRESSIVE, STATIVE, TIMELY, Clause, sentences
from jepa_memory.extraction.confidence import confidence
from jepa_memory.extraction.lexicon import DEPENDANTS, FILLERS, MONTHS, RELATIVES, WEEKDAYS, any_of, pattern, tidy

_LONGEST = 400  # characters; this also bounds the work of every pattern below

_FILLER = any_of(" ".join(sorted(FILLERS)) + " by_the_way for_the_record just_so_you_know you_know of_course in_fact")
_OPENING = pattern(rf"(?:[^\w'\"“]|{_FILLER}(?![\w'-])|\d{{1,2}}\))*+")
_CLOSING = pattern(
    r"(?:[ ,]+(?:as well|too|though|tho|lol|haha\w*|btw|by the way|actually"
    r"|(?<!by )(?<!for )(?<!to )(?<!of )myself|either|you know|thanks|please|tbh)"
    r"|[^\w)\"”%+#]+)$"
)
_REMEMBER = pattern(
    r"(?:(?:can|could|will) you (?:please )?)?(?:remember|don'?t forget|do not forget|keep in mind|note(?= that|:))"
    r"(?: that\b| this\b)?[:, ]*(?!when|what|how|where|who|why|if|to\b|the time)(?=\S|$)"
)
_MENTION = pattern(
    r"(?:did i|i forgot to|i should|have i) (?:mention(?:ed)?|say|tell you|told you)(?: that)? (?=i\b|im\b|my\b)"
)
_UNREAL = pattern(
    r"(?:(?:what|even|as|only) )?if\b|(?:suppos(?:e|ing)|imagine|pretend|assum(?:e|ing)"
    r"|hypothetically|let'?s (?:say|pretend)"
    r"|say\b|i wish|i dream(?:t|ed)|in my (?:dream|story|novel)|role-?play|act as|for (?:example|instance)$)"
)
_TEXT_TASK = pattern(
    r"(?:translate|rewrite|rephrase|proofread|correct|edit|fix|summari[sz]e|write|draft|how do (?:i|you) say)\b"
)
_QUESTION = pattern(
    r"(?:what|how|why|where|who|which)\b|(?:when|do|does|did|is|are|am|was|can|could|should|would|will|have) "
    r"(?:i|you|u|we|my|it|that|there|is|do|should)\b"
)
_CALL_ME = pattern(
    r"(?:(?:you can|you may|everyone|people|friends|my friends) )?(?:just )?calls? me "
    r"(?!back|at\b|on\b|when|if\b|later|tomorrow|tonight|an?\b|in\b|after|before"
    r"|crazy)([\w'-]+(?: (?-i:[A-Z])[\w'-]+)?)"
)
_SELF = pattern(r"(?:I|we|my|our)\b")
_ADVERBIAL = pattern(
    r"(?:yesterday|today|tonight|tomorrow|now|nowadays|currently|recently|lately"
    r"|usually|sometimes|these days|growing up"
    rf"|(?:last|next|this|every|most|each) \w+|(?:\w+ ){{1,4}}ago|(?:on|in|at|for"
    rf"|during|after|before|since) [\w' ]{{3,30}}"
    rf"|when I [\w' ]{{3,30}}|{any_of(WEEKDAYS)}|{any_of(MONTHS)})$"
)
_FRONTED = pattern(rf"({any_of(' '.join(sorted(TIMELY)))}) (?=I\b|we\b)")
_AS_A = pattern(r"as (an? (?!kid|child|teen|result|rule|joke|matter)[\w -]{3,30})$")
# A sentence that starts with one of these is about the writer; "play some music" is a command.
_BARE_VERB = pattern(
    r"(?:(?:really|absolutely|recently|finally) )?(?:love|hate|adore|prefer"
    r"|can'?t (?:stand|eat)|lived? in|works? (?:at|as|for)"
    r"|moved|grew up|used to|got (?:a|an|married|engaged)|(?:bought|adopted|started|quit) )\b"
)
_BARE_STATE = pattern(
    r"(?:(?:not|really|very|severely|currently) ){0,2}(?:allergic to|(?:going|flying"
    r"|moving|heading|travell?ing) to (?!be\b)"
    r"|living in|working (?:at|as)|planning (?:a|to)|into |a (?:big |huge )?fan of"
    r"|vegan$|vegetarian$|lactose intolerant)"
)
_PARENT = pattern(r"(?:mom|mum|dad|grandma|grandpa|wife|husband) (?:is|has|was|can|\w+s)\b")
_OWNING = pattern(r"^I(?:'ve|'ve got| have got) (?=(?:an?|no|two|three|four|five|\d+) )")
_EMPHASIS = pattern(
    r"^(I|I'm|I am)(?: (?:actually|definitely|honestly|totally|literally|do(?= (?:have|like|love|enjoy)\b)))+(?= )"
)
_MENTIONED = pattern(rf"\bmy (?:(two|three|four|\d) )?({any_of(DEPENDANTS)}(s)?)\b(?![-'])")
_KIN = pattern(rf"\b(?:my|our|an?|one) (?:[\w-]+ ){{0,2}}?({any_of(RELATIVES)})\b(?!'(?!s name))")
_PRONOUN = pattern(r"(?:(?P<owner>his|her|its(?= name))|s?he(?P<short>'?s)?)\b")


def english_facts(text: str) -> Iterator[Candidate]:
    relative = ""  # whom "he" or "she" would mean
    for sentence in sentences(text):
        yield from (found := list(_sentence_facts(text, sentence, relative)))
        kin = {name for fact in found for name in _KIN.findall(fact.text)}
        relative = kin.pop() if len(kin) == 1 else ""


def _sentence_facts(text: str, sentence: list[Clause], relative: str) -> Iterator[Candidate]:
    subject, adverbial, asked, task = "", "", False, False
    for clause in sentence:
        raw = text[clause.start : clause.end]
        if len(raw) > _LONGEST:
            continue
        if clause.joiner in ("but", "and"):
            adverbial = ""
        if role := _AS_A.match(raw):
            yield Candidate(text=f"I'm {role[1]}", confidence=0.7, importance=0.0, span=(clause.start, clause.end))
            continue
        skipped = _OPENING.match(raw).end()  # type: ignore[union-attr]
        if _UNREAL.match(raw, skipped) or (task and clause.joiner == ":"):
            return
        task = task or bool(_TEXT_TASK.match(raw, skipped))
        if request := _REMEMBER.match(raw, skipped):
            asked, skipped = True, request.end()
        elif request := _MENTION.match(raw, skipped):
            skipped = request.end()
        said = _trimmed(raw[skipped:])
        reason = clause.joiner in ("because", "since")
        if not said or _QUESTION.match(said) or (clause.asks and not (reason or request)):
            continue
        if _ADVERBIAL.match(said):
            adverbial = f" {said[0].lower()}{said[1:]}"
            continue
        if fronted := _FRONTED.match(said):
            said, adverbial = said[fronted.end() :], f" {fronted[1].lower()}"
        fact = _with_subject(said, subject if clause.joiner else "", relative)
        subject = "I" if fact.startswith("I") and _SELF.match(fact) else "We" if fact.startswith("We") else "other"
        if kin := _KIN.search(fact):
            relative = kin[1]
        if sure := 1.0 if asked and " " in fact else confidence(fact):
            span = (clause.start + skipped, clause.end)
            yield Candidate(text=fact + adverbial, confidence=sure, importance=0.9 if asked else 0.0, span=span)
        if 0 < sure < 0.5 and sure != 0.2 and (mentioned := _MENTIONED.search(fact)):
            count = mentioned[1] or ("" if mentioned[3] else "a")
            yield Candidate(text=tidy(f"I have {count} {mentioned[2]}"), confidence=0.55, importance=0.0, span=span)
        adverbial = ""


def _trimmed(text: str) -> str:
    text = tidy(text)
    while closing := _CLOSING.search(text, max(0, len(text) - 30)):
        text = text[: closing.start()]
    return text.rstrip(")") if "(" not in text else text


def _with_subject(said: str, previous: str, relative: str) -> str:
    if name := _CALL_ME.match(said):
        return f"I go by {name[1]}"
    lowered, verb = said[0].lower() + said[1:], said.split()[0].lower()
    if relative and (pronoun := _PRONOUN.match(said)):
        ending = "'s" if pronoun["owner"] else " is" if pronoun["short"] else ""
        return f"My {relative}{ending}{said[pronoun.end() :]}"
    if not _SELF.match(said) and previous != "other":
        if lowered.startswith("born "):
            return f"I was {lowered}"
        if _BARE_STATE.match(said) or (previous and verb in PROGRESSIVE):
            return f"We're {lowered}" if previous == "We" else f"I'm {lowered}"
        if _BARE_VERB.match(said) or (previous and verb in STATIVE):
            return f"{previous or 'I'} {lowered}"
    if _PARENT.match(said):
        return f"My {lowered}"
    return _OWNING.sub("I have ", _EMPHASIS.sub(r"\1", said[0].upper() + said[1:]))
