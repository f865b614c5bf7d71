"""How likely an English clause is to state a lasting fact about its writer, judged by its grammar."""

import re

from jepa_memory.extraction.clauses import is_verb
from jepa_memory.extraction.lexicon import AUXILIARIES, RELATIVES, any_of, pattern, words

_ADVERBS = any_of("""really just also actually still do did even totally absolutely definitely currently now
    recently so very super too pretty quite kind_of kinda sure(?=_(?:do|am|did|love|like|enjoy)\\b) only mostly
    finally already simply honestly truly a_bit a_little""")
_NEGATION = any_of("not don't didn't can't cannot can haven't never no_longer")
_LEAD = pattern(
    rf"(?:I|we|my \w+ and I)(?P<be>'m|'re| am| are| was| were)?(?:'ve| have(?= been| never| always| not))?\b"
    rf"(?: (?:{_ADVERBS}|{_NEGATION}|(?P<habit>always|usually|often|sometimes|rarely))\b(?!'))*(?P<been> been)? ?"
)
# Verbs of the conversation itself: opinions, requests and courtesies.
_TALK = pattern(
    any_of("""think thought guess bet hop(?:e|ing)(?!_to_(?!hear|talk|chat|see_you)) agree see(?!_an?_) understand
        know(?!_how|_(?-i:[A-Z])) knew mean meant suppose wonder wondering wondered imagine believe(?!_in) hear
        (?:have_)?heard appreciate thank apologi[sz]e ask asking asked said say told forgot forget remember wish
        feel felt feeling doubt figured? mind care(?!_for|_about) blame
        need(?!_to_(?:buy|lose|save|move|sell|study|start|get_(?:an?_new|my|back))) needed
        get_(?:it|that|this|an_error) looking_for trying_to_(?:find|figure|understand|fix|get)
        have_(?:an?_(?:\\w+_)?(?:question|idea|problem|issue|request)|no_(?:idea|clue))
        (?:have_had|have|had)_an?_(?:\\w+_)?(?:good|great|nice|busy|long|fun|rough)_(?:day|week|weekend|time)
        want(?:ed)?_(?:you|an?_(?:list|recipe|summary|\\w+_(?:for|that|of|with))|some)
        want(?:ed)?_(?:to_(?:know|ask|see_if|say|hear|understand|talk|check)) tried_(?:to|\\w+ing) gotta used_to_but
        have_(?:two|three)$ try_to_when
        (?:have|got)_to_(?:go(?!_(?:to|back|for)_)|run|say|admit|ask|agree|try|check|look) shall promised?
        reali[sz]ed? assumed? expected""")
    + r"\b"
)
_HEDGE = pattern(r"I (?:think|believe|suspect|feel like)(?: that)? (?=I'm|I am|I have|I've|my )")
_REACTION = pattern(r"(?:feel|get) \w+ (?:when|whenever|after|if) ")
_MODAL = pattern(r"(?:I|we)(?:'d|'ll| (?:\w+ )?(?:would|could|should|might|may|must|will)(?:n't)?)\b")
_INTENTION = pattern(
    r"(?:'ll| will) (?:be \w+ing|be (?:in|at|away|\d+)|move|start|fly|visit|graduate|turn|travel)\b|d rather "
    r"|d (?:really )?(?:like|love) to (?:visit|learn|work|travel|live|move|become|own|go|get|start|buy|adopt"
    r"|open|take|be an?|try \w+ing|see|have an?)\b|d (?:really )?love an? "
    r"|(?:'ll| will| might| may)(?: probably| just)? (?:buy|adopt|apply|join|sell|retire|move|start"
    r"|sign up|plan an?|book|get an?|go to|take (?:my|an?))\b"
)
_MOOD = pattern(
    any_of("""good fine well great ok okay alright all_right sorry glad happy sure certain tired bored hungry sleepy
        here back done ready curious confused lost stuck afraid(?!_of) excited busy jealous kidding joking doing sad
        relaxing chilling sitting watching eating having getting_(?:an_error|errors|ready|better|tired|hungry)
        enjoying listening hanging waiting talking chatting about_to bad thinking(?!_(?:of|about)) awesome wonderful
        fantastic exhausted impressed surprised lucky aware able thankful grateful thrilled blessed proud stoked
        up_for with_you nervous interested_to looking_forward_to_(?:the_weekend|hearing|seeing_you)
        getting_(?:there|by) happier better off_to_(?:go|bed|sleep|work) going_to_(?:go|have_to|try|check|bed)
        at_work home""")
    + r"\b"
)
_LASTING = pattern(
    any_of("""love like enjoy prefer adore hate dislike stand live lived work worked have own study teach speak play
        eat drink drive grew moved used_to go_by born allergic intolerant lactose an? from into married single
        divorced retired vegan vegetarian \\d+ collect volunteer""")
    + r"\b"
)
_VAGUE = words("""it that this them those these there here one ones some any so too much lot lots a an the to of
    for with at in on about all very really well more most same both either thing things stuff something
    anything nothing him her do doing did does be been is are was not right now yet ever never before again
    though as but and or out up go try time good great idea way sometimes often times many few kind sound sounds
    what how i my me able far someday sometime else other others done""")
_POINTING = pattern(
    r"\b(?:it|them|those|these(?! days)|that|there|him|he|she|they|one$|this(?! (?:week|month|year|morning"
    r"|summer|winter|spring|fall|autumn|evening|afternoon|\w+day|weekend|past)))\b"
)
# A pronoun so early that nothing in the clause can be what it points at.
_DANGLING = pattern(
    rf"(?:\S+ )?{_POINTING.pattern}|(?:(?!(?:an?|my|our|and|but) )\S+ ){{0,4}}(?:it|them"
    r"|him|they|there|(?:that|into|about)$)\b"
)
_ANYONE = pattern(r"we (?:all|can|both|have to|need|must|never know|do|last)\b")  # people in general
_ADDRESSING = pattern(r"\b(?:you|your|yours|you're|u|ur|yourself)\b")
_OWNED = pattern(rf"(?:my|our) (?:[\w-]+ ){{0,2}}(?:{any_of(RELATIVES)}s?|name|fav\w*|job|birthday|hobb\w+)\b")
_NOT_OWNED = pattern(
    r"my (?:question|point|bad|guess|apolog\w+|pleasure|goodness|god|gosh|day|mistake|code|last message)\b"
)
_ABOUT_ME = pattern(
    r"(?!(?:it|that|this|there|they|he|she|those|these|here|which)\b)(?:[\w'-]+,? ){1,6}?"
    r"(?:(?:is|are) (?:\w+ )?(?:one of )?my|(?:gives?|gave|makes?|keeps?|helps?|relaxes|calms"
    r"|scares?|bores?|terrif\w+|stress\w*) me"
    r"|(?:upsets?|wrecks?|triggers?|hurts?|makes?|sets? off) my|runs? in my|tastes? [\w ]+ to me)\b"
)
_RELATIVE_CLAUSE = pattern(
    r"the (?:last|only|first|best) (?!thing|time|way|reason)\w+ (?:\w+ )?I\b.* (?:is|was|are) \w"
)
_WELL = pattern(r" (?:is|are|was|been) (?:doing |going )?(?:pretty |very |really )?(?:good|great|well|fine|ok|okay)$")
_COMMAND = pattern(r"(?:give|make|keep|tell|show|help|let|find|please)\b")


def confidence(clause: str) -> float:
    """From 0, no fact at all, to 0.9, a plain statement of a taste, a possession or a role."""
    tokens = re.findall(r"[\w']+", clause.lower())
    if len(tokens) < 2:
        return 0.0
    if lead := _LEAD.match(clause):
        sure = _of_predicate(clause, lead)
    elif _RELATIVE_CLAUSE.match(clause):
        sure = 0.3 if _POINTING.search(clause) else 0.6
    elif tokens[:3] == ["one", "of", "my"]:
        sure = _of_possession(clause[len("one of ") :], tokens[2:])
    elif tokens[0] in ("my", "our"):
        sure = _of_possession(clause, tokens)
    else:
        sure = 0.6 if _ABOUT_ME.match(clause) and not _COMMAND.match(clause) else 0.0
    if _ADDRESSING.search(clause):
        sure = min(sure, 0.6 if re.match(r"I prefer\b", clause) else 0.2)
    return sure


def _of_predicate(clause: str, lead: re.Match[str]) -> float:
    predicate = clause[lead.end() :]
    rest = re.findall(r"[\w']+", predicate.lower())
    state = bool(lead["be"] or lead["been"])
    if _MODAL.match(clause):
        return 0.6 if _INTENTION.search(clause) and not _POINTING.search(clause) else 0.2
    intransitive = len(rest) == 1 and rest[0] not in _VAGUE | AUXILIARIES and not _LASTING.match(predicate)
    if _VAGUE.issuperset(rest if state else rest[1:]) and not intransitive and rest != ["drink"]:
        return 0.1
    if hedged := _HEDGE.match(clause):
        return 0.55 if confidence(clause[hedged.end() :]) >= 0.8 and "going" not in rest else 0.3
    if _REACTION.match(predicate):
        return 0.6
    if lead["habit"] and predicate.startswith("looking for"):
        return 0.6
    if _TALK.match(predicate) or (state and _MOOD.match(predicate)):
        return 0.3
    if _DANGLING.match(predicate):
        return 0.3
    if _ANYONE.match(clause):
        return 0.4
    return 0.9 if _LASTING.match(predicate) else 0.7 if lead["habit"] else 0.6


def _of_possession(clause: str, tokens: list[str]) -> float:
    verb = next((index for index, word in enumerate(tokens[2:], 2) if is_verb(word)), None)
    if verb is None and len(tokens) > 2 and tokens[1].endswith("s"):  # "my name's Ana", "my parents live abroad"
        verb = 1
    if verb is None and len(tokens) > 3 and _OWNED.match(clause):
        verb = 2
    if verb is None or _NOT_OWNED.match(clause):
        return 0.0
    if _VAGUE.issuperset(tokens[verb + 1 :]) and (tokens[verb] in AUXILIARIES or len(tokens) > verb + 1):
        return 0.1
    if tokens[-1] in ("it", "them", "that", "those") and len(tokens) < 7:
        return 0.3
    if tokens[verb] in AUXILIARIES and _WELL.search(clause):
        return 0.3
    if not {"would", "could", "might"}.isdisjoint(tokens):
        return 0.2
    return 0.8 if _OWNED.match(clause) else 0.6
