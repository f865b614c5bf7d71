"""English clauses that say something about the writer, rewritten to stand alone."""

from collections.abc import Iterator

from jepa_memory.extraction.candidates import Candidate
from jepa_memory.extraction.clauses import EVENTS, PROGRESSIVE, STATIVE, TIMELY, Clause, sentences
from jepa_memory.extraction.confidence import confidence
from jepa_memory.extraction.lexicon import DEPENDANTS, FILLERS, MONTHS, WEEKDAYS, any_of, pattern, tidy
from jepa_memory.extraction.mentions import Mentions

_LONGEST = 400  # characters; this also bounds the work of every pattern below

_FILLER = any_of(" ".join(sorted(FILLERS)) + " by_the_way for_the_record just_so_you_know you_know of_course in_fact")
_OPENING = pattern(rf"(?:[^\w'\"“]|{_FILLER}(?![\w'-])|\d{{1,2}}\))*+")
_CLOSING = pattern(
    r"(?:[ ,]+(?:as well|too|though|tho|even|as|but for now|lol|haha\w*|btw|by the way|actually"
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
_WISH = pattern(r"I wish|if (?:only|I (?:had|could|were))\b")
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
    rf"|when (?:I|it|we) [\w' ]{{3,30}}|{any_of(WEEKDAYS)}|{any_of(MONTHS)})$"
)
_FRONTED = pattern(rf"({any_of(' '.join(sorted(TIMELY)))}) (?=I\b|we\b)")
_AS_A = pattern(r"as (an? (?!kid|child|teen|result|rule|joke|matter)[\w -]{3,30})$")
# A sentence that starts with one of these is about the writer; "play some music" is a command.
_BARE_VERB = pattern(
    r"(?:(?:really|absolutely|recently|finally) )?(?:love|hate|adore|prefer"
    r"|can'?t (?:stand|eat)|lived? in|works? (?:at|as|for)"
    r"|moved|grew up|used to|got (?:a|an|married|engaged)|(?:bought|adopted|started|quit) )\b"
)
# So is a report with its subject left out: "Just got back from Rome", "Been learning Welsh".
_BARE_PAST = pattern(
    r"(?:(?:recently|finally|already|never|even|almost|only) )*(?:got (?!it|to\b|you)|went |had (?:an?|my|some|to) "
    r"|took |made (?!me)"
    r"|(?:bought|sold|spent|met|saw|ran|won|lost|found|came|drove|flew|built|broke|finished|signed|decided|ended"
    r"|picked|joined"
    r"|booked|watched|visited|tried|passed|ordered|planted|learned|played|applied|turned|started|cannot wait"
    r"|can't wait) )"
)
_BARE_PERFECT = pattern(r"(?:never |always )?been (?!there|a (?:while|long)|an age|ages)\w+ ")
_BARE_ONGOING = pattern(
    r"(?:still |currently |now )?(?:(?:working on|thinking (?:of|about)|planning on|trying to|hoping to"
    r"|looking (?:into|forward to)"
    r"|training for|saving (?:up|for)|studying|learning|getting ready (?:for|to)|more of an?) )(?!.*\b(?:is|are|was"
    r"|can|will|would)\b)"
)
# What frames a statement and adds nothing to it: "the good news is I passed", "that's why I left".
_FRAME = pattern(
    r"(?:(?:that|this|it|which)(?:'s| is| was) (?:\w+ )?(?:why|because|when)|(?:it )?turns out|it looks like|looks like"
    r"|(?:the |my )?(?:\w+ ){0,2}(?:news|thing|problem|truth|part|reason) is|(?:I'm|I am)(?: so| just"
    r"| really)? (?:glad|happy|lucky"
    r"|excited|thankful|grateful|proud to say)|I (?:just )?(?:found out|reali[sz]ed?|(?:must|have to|will) (?:admit"
    r"|say|confess)"
    r"|admit|can't believe|forgot to tell you|(?:wanted|want|have) to tell you)|(?:as )?you (?:may |might )?(?:know"
    r"|remember)|guess what|now that|ever since"
    r"|good thing|believe it or not|to be honest|at least|in the end|other than that|even though|speaking of \w+"
    r"|hopefully(?= (?:I|we) (?:will|can))|however|then|besides|otherwise|right now|I'd say)(?: that)?,? (?=(?:I|we"
    r"|my|our)\b)"
)
_GUESS = pattern(
    r"I (?:really |do |also )?(?:think|guess|feel like|suppose|figured?|know|find|would (?:have to )?say)(?: that)? "
    r"(?=my fav|(?:[\w']+ ){1,5}(?:is|are|would be) (?:\w+ ){0,3}my fav|(?:\w+ ){1,4}(?:helps|relaxes|calms) me\b"
    r"|I(?:'ll|'m going to| am going to| will| might| may| want| need| (?:\w+ly )?(?:like|love|prefer|enjoy))\b)"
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


def english_facts(text: str) -> Iterator[Candidate]:
    mentions = Mentions()
    for sentence in sentences(text):
        yield from _sentence_facts(text, sentence, mentions)


def _sentence_facts(text: str, sentence: list[Clause], mentions: Mentions) -> Iterator[Candidate]:
    subject, adverbial, asked, task, unreal, wishful = "", "", False, False, False, False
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
        if task and clause.joiner == ":":
            return
        # What follows a wish or a condition is as unreal, until a "but" returns to how things are.
        unreal = bool(_UNREAL.match(raw, skipped)) or (unreal and not (clause.joiner == "but" and wishful))
        wishful = wishful or bool(_WISH.match(raw, skipped))
        if unreal:
            continue
        task = task or bool(_TEXT_TASK.match(raw, skipped))
        if request := _REMEMBER.match(raw, skipped):
            asked, skipped = True, request.end()
        elif request := _MENTION.match(raw, skipped):
            skipped = request.end()
        if frame := _FRAME.match(raw, skipped) or _GUESS.match(raw, skipped):
            skipped = frame.end()
        said = _trimmed(raw[skipped:])
        if _ADVERBIAL.match(said) and not clause.asks:
            adverbial = f" {said[0].lower()}{said[1:]}"
            continue
        reason = clause.joiner in ("because", "since")
        if not said or _QUESTION.match(said) or (clause.asks and not (reason or request)):
            if said:
                mentions.forget()
            continue
        if fronted := _FRONTED.match(said):
            said, adverbial = said[fronted.end() :], f" {fronted[1].lower()}"
        fact = _with_subject(said, subject if clause.joiner else "")
        if not (mentions.about_others or (clause.joiner and subject == "other")):
            fact = _reported(fact)
        subject = "I" if fact.startswith("I") and _SELF.match(fact) else "We" if fact.startswith("We") else "other"
        fact = mentions.resolve(fact)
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


def _reported(said: str) -> str:
    if len(said.split()) >= 4:
        for form, subject in ((_BARE_PERFECT, "I've"), (_BARE_ONGOING, "I'm"), (_BARE_PAST, "I")):
            if form.match(said):
                return f"{subject} {said[0].lower()}{said[1:]}"
    return said


def _with_subject(said: str, previous: str) -> str:
    if name := _CALL_ME.match(said):
        return f"I go by {name[1]}"
    lowered, verb = said[0].lower() + said[1:], said.split()[0].lower()
    if not _SELF.match(said) and previous != "other":
        if lowered.startswith("born "):
            return f"I was {lowered}"
        if _BARE_STATE.match(said) or (previous and verb in PROGRESSIVE):
            return f"We're {lowered}" if previous == "We" else f"I'm {lowered}"
        if _BARE_VERB.match(said) or (previous and (verb in STATIVE or verb in EVENTS)):
            return f"{previous or 'I'} {lowered}"
    if _PARENT.match(said):
        return f"My {lowered}"
    return _OWNING.sub("I have ", _EMPHASIS.sub(r"\1", said[0].upper() + said[1:]))
