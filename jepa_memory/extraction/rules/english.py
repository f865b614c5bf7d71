"""English clauses that say something about the writer, rewritten to stand alone.

Each clause goes through `clauses`, `framing`, `subjects`, `mentions` and `confidence`, in that order.
"""

from collections.abc import Iterator

from jepa_memory.extraction.candidates import Candidate
from jepa_memory.extraction.importance import ASKED_FOR
from jepa_memory.extraction.lexicon import MONTH, WEEKDAY, tidy
from jepa_memory.extraction.rules.clauses import TIMELY, Clause, sentences
from jepa_memory.extraction.rules.confidence import LIKELY, SMALL_TALK, confidence
from jepa_memory.extraction.rules.framing import unframed, without_fillers
from jepa_memory.extraction.rules.mentions import Mentions
from jepa_memory.extraction.rules.subjects import OTHER, as_report, subject_of, uncapitalised, with_subject
from jepa_memory.text.patterns import any_of, pattern

_WISH = pattern(r"I wish|if (?:only|I (?:had|could|were))\b")
_CONDITION = pattern(
    any_of("""(?:(?:what|even|only) )?if(?! (?:it|that) (?:helps|matters)| you must know)
        suppose, imagine, pretend, assum(?:e|ing), say, I dream(?:t|ed), act as
        for (?:example|instance)$, as an example, as an? (?:\\w+ )?(?:expert|ai|assistant)""")
    + r"\b"
)
_HEARSAY = pattern(
    r"\b(?<!\bI )(?:said|says|thinks|reckons|claims|told me|(?:people|they) (?:say|think))(?: that)? (?:I|im|we)\b"
)
_TIME_WORD = any_of(sorted(TIMELY))
_ADVERBIAL = pattern(
    any_of(rf"""{_TIME_WORD}, {WEEKDAY}, {MONTH}, tonight, these days, growing up
        (?:last|next|this|every|most|each) \w+
        (?:\w+ ){{1,4}}ago, (?:on|in|at|for|during|after|before|since|when (?:I|it|we)) [\w' ]{{3,30}}""")
    + "$"
)
_FRONTED = pattern(rf"({_TIME_WORD}) (?=I\b|we\b)")
_DEPENDANT = any_of("wife, husband, girlfriend, boyfriend, son, daughter, kid, grandkid, sister, brother, dog, cat")
_IN_PASSING = pattern(rf"\bmy (?:(?P<count>two|three|four|\d) )?(?P<who>{_DEPENDANT}(?P<plural>s)?)\b(?![-'])")
_GONE = pattern(r"\b(?:died|dead|death|passed|lost|losing|miss|remember\w*|funeral|used to)\b")


def english_facts(text: str) -> Iterator[Candidate]:
    mentions = Mentions()
    for sentence in sentences(text):
        yield from _sentence_facts(_asserted(sentence), mentions)


def _asserted(sentence: list[Clause]) -> Iterator[Clause]:
    """A condition runs to the end of its sentence. A wish or hearsay runs until a "but" returns to how things are."""
    suspended = False
    for clause in sentence:
        said = without_fillers(clause.text)
        suspended = bool(_WISH.match(said)) or (suspended and clause.joiner != "but")
        if suspended:
            continue
        if _CONDITION.match(said):
            return
        yield clause
        suspended = bool(_HEARSAY.search(said))


def _sentence_facts(clauses: Iterator[Clause], mentions: Mentions) -> Iterator[Candidate]:
    subject, adverbial, to_remember = "", "", False  # what one clause hands on to the next
    for clause in clauses:
        statement = unframed(clause)
        said, to_remember = statement.text, to_remember or statement.to_remember
        if clause.joiner in ("", "so"):
            subject = ""
        if clause.joiner in ("but", "and"):
            adverbial = ""
        if not said:
            continue
        if statement.asks:
            mentions.note_question(said)
            continue
        if _ADVERBIAL.match(said):
            adverbial = f" {uncapitalised(said)}"
            continue
        if fronted := _FRONTED.match(said):
            said, adverbial = said[fronted.end() :], f" {fronted[1].lower()}"

        said = with_subject(said, subject)
        if subject != OTHER and not mentions.about_others:
            said = as_report(said)
        subject = subject_of(said)
        said = mentions.resolve(said)

        if to_remember and " " in said:
            yield Candidate(text=said + adverbial, importance=ASKED_FOR, span=statement.span)
        else:
            yield from _rated(said, adverbial, statement.span)
        adverbial = ""


def _rated(said: str, adverbial: str, span: tuple[int, int]) -> Iterator[Candidate]:
    if sure := confidence(said):
        yield Candidate(text=said + adverbial, confidence=sure, span=span)
    # Small talk can give a fact away: "just sitting here with my two cats".
    small_talk = sure == SMALL_TALK or (not sure and " with my " in said)
    if small_talk and (found := _IN_PASSING.search(said)) and not _GONE.search(said):
        count = found["count"] or ("" if found["plural"] else "a")
        yield Candidate(text=tidy(f"I have {count} {found['who']}"), confidence=LIKELY, span=span)
