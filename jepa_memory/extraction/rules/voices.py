"""Blanks what the writer does not assert: code, quotations, pasted text, make-believe and jokes.

These patterns see the whole message, however long, so each repeat is bounded or possessive.
"""

import re

from jepa_memory.text.patterns import any_of, pattern

_START = r"(?:^|(?<=[.!?,:;\n])) {0,2}(?:(?:ok|okay|so|now|hey|hi|and|please),? ){0,2}"  # of a clause
_REST_OF_MESSAGE = r"(?s:.*)"
_REST_OF_PARAGRAPH = r"(?:.|\n(?!\n))*+"

_CODE = r"```(?:[^`]|`(?!``))*+(?:```)?|(?<!\S)`[^`\s]{1,200}+ [^`\n]{0,200}+`"
_CODE_LINE = any_of(r"""//, /\*, [#] , [\w.\[\]]{1,40} [-+*:]?= , (?:for|if|while|def) .{0,200}[)\]]:$
    .{0,200}(?:\);|[{}])$""")
# Quoted lines and transcripts may also be memories that were recalled and sent back.
_OTHERS_LINE = rf"(?m:^[ \t]{{0,16}}(?:>|(?:assistant|system|ai):|{_CODE_LINE}).*)"

_ASK = r"(?:(?:can|could|would|will) (?:you|u) (?:please )?|help me |i (?:want|need) you to )?"
_TEXT_TASK = any_of("""translate, rewrite, rephrase, reword, proofread, correct, edit, fix, summari[sz]e, write, draft
    polish, shorten, improve, review, analy[sz]e, classify, continue, reply, respond, how do (?:i|you) say""")
_TEXT = any_of(
    "e-?mail, message, text, letter, note, post, review, comment, essay, paragraph, story, draft, transcript, lyrics"
)
_SPEAKS = any_of("said, says, wrote, writes, texted, messaged, emailed, posted, replied, sent, told, reads, goes")
# After these, the rest of the message is a text to work on.
_HANDOVER = any_of(rf"""{_START}{_ASK}{_TEXT_TASK}\b[^.!?:\n]{{0,80}}:(?=\s)
    {_START}{_ASK}{_TEXT_TASK}\b[^.!?:\n]{{0,40}}\b(?:this|these|following|below)\b[^.!?:\n]{{0,40}}[.?]? ?\n
    \b(?:here(?:'?s| is)|this|following|got an?) (?:[\w']{{1,20}} ){{0,3}}{_TEXT}\b[^.!?:\n]{{0,60}}(?::|[.?]? ?\n)
    \b{_SPEAKS}(?: me| us)?(?: this)?:
    (?m:^(?:from|subject): |^-{{2,20}} ?(?:forwarded|original) message|^dear [\w. ]{{1,30}},[ ]?$)
    (?m:^\[[\d:/ ,]{{4,20}}(?:[ap]m)?\] |^\w{{2,20}}: i\b.{{0,400}}+\n\w{{2,20}}: )""")
_NOT_FOR_KEEPING = (
    r"\b(?:(?:don'?t|do not|never) (?:remember|save|store|record) (?:this|what follows)|off the record)\b"
)

_PRETENCE = any_of(r"""(?:let'?s |can we )?role[- ]?play\b, let'?s (?:pretend|imagine|say|play an? (?:\w+ )?game)
    (?:pretend|imagine|suppos(?:e|ing)) (?!that\W{0,2}$|that[.!]|so\b), hypothetically, my character is (?=an?\b)
    (?:just )?for (?:the sake of (?:the )?argument|argument'?s sake), (?:as an? )?thought experiment\b
    hypothetical(?: \w{1,20})?:, picture this\b
    in an? (?:hypothetical|imaginary|alternate|alternative|parallel) (?:scenario|world|universe|reality|life)\b
    in (?:my|the|this|our) (?:[\w&]{1,20} )?(?:dream|story|novel|game|campaign|scene|scenario|role-?play)\b""")
_CASTING = r"(?:you(?:'re| are| play|'ll be)|act as) (?:an?|my|the) [^.!?\n]{1,60}(?:\.|,| and) "
_OWN_PART = r"i(?:'?m| am| play|'ll be| will be) (?:your|the|an? (?:patient|customer|client|candidate))\b"
_MAKE_BELIEVE = any_of(rf"""{_START}{_PRETENCE}
    {_START}{_CASTING}(?:and )?{_OWN_PART}
    \bfrom the (?:point of view|view|perspective|pov) of\b
    ^\*[a-z]{{2,20}}s [^*\n]{{1,80}}\*""")

_SARCASM = rf"{_START}(?:yeah,? right|oh (?:joy|goody)|oh,? (?:great|sure),? i just|sure,? and i'?m the)\b[^.!?\n]*+"

_UNASSERTED = pattern(
    rf"{_CODE}|{_OTHERS_LINE}|(?:{_HANDOVER}|{_NOT_FOR_KEEPING}){_REST_OF_MESSAGE}"
    rf"|{_MAKE_BELIEVE}{_REST_OF_PARAGRAPH}|{_SARCASM}"
)
_TAKEN_BACK = pattern(
    any_of(r"""(?<= )/s\b, \bj/?k\b(?![ .]{0,2}rowling), \b(?:just|only) (?:kidding|joking)\b, \bscratch that\b
        (?<=\.\.) ?not[.!]*$, \bno,? wait\b, \b(?:sorry|oops|no|wait),? i meant?\b, 冗談(?:です|だ), なんちゃって""")
)
_STOPS = ".!?。！"

_QUOTE = re.compile(
    r'(?<!\\)"(?:[^"\\\n]|\\.){0,4000}+"|“[^“”]{0,4000}+”|「[^「」]{0,4000}+」'
    r"|(?<!\w)['‘](?=[^\W\d])(?:[^'‘\n]|(?<=\w)'(?=\w)){1,400}+'"
)
_TITLE = re.compile(r"[^.!?。]{0,60}")
_SPEECH = pattern(r"\b(?:i|im|my|we)\b|私|僕|です|ます|好き")


def own_words(message: str) -> str:
    """The message at the same length, so that a span of the result is a span of the message."""
    text = _UNASSERTED.sub(_blank, message.replace("’", "'").replace("\r", " "))
    return _without_retractions(_QUOTE.sub(_unless_title, text))


def _blank(found: re.Match[str]) -> str:
    return "\n" * len(found[0])


def _unless_title(found: re.Match[str]) -> str:
    """A short quotation inside a sentence names something: I love "Dune"."""
    inside = found[0][1:-1]
    return found[0] if _TITLE.fullmatch(inside) and not _SPEECH.search(inside) else _blank(found)


def _without_retractions(text: str) -> str:
    """Blanks the sentence before each "just kidding" or "no wait"."""
    parts, position = [], 0
    for mark in _TAKEN_BACK.finditer(text):
        before = text[position : mark.start()].rstrip(f"{_STOPS} ")
        start = position + 1 + max(before.rfind(stop) for stop in f"{_STOPS}\n")
        parts += [text[position:start], "\n" * (mark.end() - start)]
        position = mark.end()
    return "".join(parts) + text[position:]
