"""Passwords, keys and card numbers. Repeats are bounded or anchored, so the search is linear in the text."""

import re
from collections.abc import Iterator

from jepa_memory.text.patterns import any_of, pattern

HIDDEN = "[hidden]"

_PASSWORD = any_of(r"pas{1,3}[ -]?w(?:ord|rod|r?d)s?, pass[ -]?(?:phrase|code)s?, pwd?, pin(?: code| number)?")
_CREDENTIAL = any_of(r"""cv[vc]2?, otp, ssn, sort code, (?:seed|recovery) phrase, security answer
    (?:api|access|secret|private|licen[cs]e|auth|ssh|wi-?fi|recovery|encryption|product)[ _-]?(?:key|token)
    (?:access|recovery|verification|backup|2fa|wi-?fi|unlock) codes?
    (?:security|door|gate|alarm|lock|padlock|locker|safe|garage) (?:codes?|combination|combo)
    (?:code|combination) (?:for|to) (?:the|my|our) (?:\w{1,12} )?(?:door|gate|alarm|safe|lock|locker|garage)
    (?:card|account|routing|passport|social security|national insurance) number""")
_JAPANESE_LABEL = any_of("""パスワード, パスコード, 暗証番号, 秘密鍵, カード番号, 口座番号, マイナンバー
    セキュリティコード, (?:API|アクセス|シークレット) ?(?:キー|トークン), (?:wi-?fi|ログイン)のパス""")
# Everyday words too, so they label a secret only when the value looks like one.
_VAGUE_LABEL = any_of("secret, token, key, pass, login, credentials, combo, combination")
_LABEL = pattern(rf"(?<![a-z])(?:{_PASSWORD}|{_CREDENTIAL}|(?P<vague>{_VAGUE_LABEL}))(?![a-z])|{_JAPANESE_LABEL}")

# What stands between a label and its value: ":", "は", "for the bank is now".
_SIGN = r"""["']?\s{0,8}(?:[-=]>|[:=：])| [-–—] |[はがを][、:：]?"""
_PURPOSE = r",? (?:for|to|of|on|at|in|I use)(?: [^\s:]{1,40}){1,5}?"
_VERB = rf"['’]s|(?:{_PURPOSE})?(?:[,?]? (?:it['’]?s|it is|is|was|are|will be)\b:?|:)"
_ASIDE = r" (?:now|still|just|actually|currently|set to|changed to)\b"
_LINK = pattern(
    rf"(?:(?P<stated>{_SIGN}|{_VERB})|(?P<to>(?:{_PURPOSE})??(?: changed| set| reset)? (?:to|as)\b))?"
    rf"(?:{_ASIDE}){{0,2}}\s{{0,8}}"
)
_CHANGED = pattern(r"\b(?:chang|(?:re)?set|updat)")

_QUOTED = re.compile(r"""["“'`「][^"”'`」\n]{1,200}["”'`」]""")
_GROUPS_OF_DIGITS = r"\d{1,6}(?:(?:[ -]|, (?=\d{4}))\d{1,6}){1,20}(?=[.,]|[^!-~]|$)"
_VALUE = re.compile(rf"{_GROUPS_OF_DIGITS}|[^\s、。]{{1,64}}")
_REST_OF_VALUE = re.compile(r"[^\s、。]*")
_PLAIN_WORD = re.compile(r"[A-Z]*[a-z]*|\d\d?")
_PHRASE = re.compile(r"(?:[^\n.,;!?]|[.,;!?](?=\S)){1,200}")
_JAPANESE_ENDING = re.compile(r"です|でした|だよ|だ$|に(?:変|し|設定)|[をと]")
_ODD = re.compile(r"\d|[A-Za-z][!@#$%^&*_]|[a-z][A-Z]")
# "My password is too short" says something about the password and does not give it.
_DESCRIPTION = pattern(
    any_of(r"""an?, the, my, not, too, so, very, really, in, on, at, for, to, and, that, what, also, being, no, always
        never, weak, strong, wrong, long, short, secure, safe, hard, easy, missing, invalid, incorrect, important
        required, expired, stored, saved, broken, loose, bent, stuck, locked, blocked, hashed, encrypted, compromised
        leaked, something, default, str, string, none, null""")
    + r"\)?:?$|.*[\u4e00-\u9fff]"
)
_EMAIL = re.compile(r"[^@]+@\w+\.")
_CALL = re.compile(r"""[a-z_.]+[(\[]["')]""")  # code that fetches a password

_TOKEN = any_of(r"""[sprgx]k[-_][\w-]{16,}, (?:gh[pousr]|github_pat|hf|gsk|npm)_\w{16,}
    (?:xox[a-z]|glpat|pypi)-[\w-]{10,}, A[KS]IA[A-Z0-9]{16}, AIza[\w-]{30,}, eyJ[\w-]{8,}\.[\w.-]{8,}""")
_SOCIAL_SECURITY = r"\d{3}-\d{2}-\d{4}(?![\d-])"
_IBAN = r"[A-Z]{2}\d\d(?: ?[A-Z0-9]{4})(?: ?\d{4}){2,6}(?: ?\d{1,3})?\b"
_PEM = r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----(?:[^-]|-(?!----))*+(?:-----END [A-Z ]{0,30}PRIVATE KEY-----)?"
# Known by their shape or their place. In each, the first group is the secret.
_SHAPES = [
    re.compile(source, re.ASCII)
    for source in (
        rf"(?<![\w-])({_TOKEN}|{_SOCIAL_SECURITY}|{_IBAN})",
        rf"({_PEM}|{re.escape(HIDDEN)})",
        r"(?:Bearer|Authorization: Basic) ([\w.~+/=-]{16,})",
        r"://[^\s:/@]{0,100}:([^\s/@]{1,200})@",
        r"\bmysql\w{0,8} [^\n]{0,200}?(?<= )-p(\S+)",
        r"\bcurl [^\n]{0,200}?(?<= )(?:-u|--user) [^\s:]{1,100}:(\S+)",
    )
]
_NO_NOUN = r"(?! (?!(?:for|on|at|to|and|but|so|now|btw)\b)[a-z])"  # as "manager" is in "my password manager"
# Known by their place only if they look like no word: "hunter2 is my password", "my login is ana / hunter2".
_PLACES = [
    pattern(rf"(?<!\S)(\S{{4,64}}) (?:is|was|as) (?:my|our|the) (?:[\w-]{{1,20}} ){{0,2}}{_PASSWORD}\b{_NO_NOUN}"),
    pattern(r"\b(?:login|credentials|creds)(?: is| are|:) [^\s/:]{1,64}(?: ?[/:] ?| and )(\S+)"),
]
_DIGITS = re.compile(r"(?<!\d)(?=(\d{4}([ -]?)(?:\d{4}\2\d{4}\2\d{4}|\d{6}\2\d{4,5})|\d{13,19})(?!\d))")
# Every match of the patterns above holds one of these, and most texts hold none, so most searches end here.
_HINT = re.compile(
    r"pas[sw -]|pw|pin|cv|otp|ssn|key|token|code|comb|phrase|number|secret|answer|login|cred|bearer|basic|mysql|curl"
    r"|a[ks]ia|aiza|eyj|_|k-|-----|xox|glpat|pypi|://|\[hidden|\d\d\d-\d\d-|\d{4}[ -]?\d{4}"
    r"|パス|番号|ナンバー|キー|トークン|鍵|コード|ı|\u0307"
)

Span = tuple[int, int]


def mask(text: str) -> str:
    """The text with each password, key and card number hidden."""
    parts, position = [], 0
    for start, end in secret_spans(text):
        if start >= position:
            parts += [text[position:start], HIDDEN]
        position = max(position, end)
    return "".join(parts) + text[position:]


def secret_spans(text: str) -> list[Span]:
    """In order of their start, those already hidden included. They may overlap."""
    if not _HINT.search(text.casefold()):
        return []
    return sorted(
        [
            *_labelled(text),
            *(found.span(1) for shape in _SHAPES for found in shape.finditer(text)),
            *(found.span(1) for place in _PLACES for found in place.finditer(text) if _is_odd(found[1])),
            *(found.span(1) for found in _DIGITS.finditer(text) if _is_card(found[1])),
        ]
    )


def _labelled(text: str) -> Iterator[Span]:
    end = 0
    for label in _LABEL.finditer(text):
        if label.end() >= end and (span := _value_after(label)):
            end = span[1]
            yield span


def _value_after(label: re.Match[str]) -> Span | None:
    text, link = label.string, _LINK.match(label.string, label.end())
    if not link or not (found := _QUOTED.match(text, link.end()) or _VALUE.match(text, link.end())):
        return None
    quoted = found.re is _QUOTED
    value = found[0] if quoted else _JAPANESE_ENDING.split(found[0])[0].rstrip(".,;")
    if not _is_secret(value, label, link, quoted=quoted):
        return None
    if _PLAIN_WORD.fullmatch(value) and label[0].isascii():
        rest = _PHRASE.match(text, found.start())  # a password of plain words may be several of them
    else:
        rest = _REST_OF_VALUE.match(text, found.end()) if len(found[0]) == 64 else None
    return found.start(), rest.end() if rest else found.start() + len(value)


def _is_secret(value: str, label: re.Match[str], link: re.Match[str], *, quoted: bool) -> bool:
    if not value or value.startswith(HIDDEN) or _CALL.match(value):
        return False
    stated = link["stated"] or (link["to"] and _CHANGED.search(label.string, max(0, label.start() - 30), link.end()))
    if label["vague"]:
        long_enough = len(value) >= 8 if stated else len(value) >= 24 and value.isalnum()
        return long_enough and _is_odd(value) and not _EMAIL.match(value)
    if stated:
        return quoted or _is_odd(value) or not _DESCRIPTION.match(value)
    return _is_odd(value) and (link.end() > label.end() or not label[0].isascii())  # "pin 4821", but not "pin13"


def _is_odd(value: str) -> bool:
    return len(value) >= 3 and bool(_ODD.search(value))


def _is_card(number: str) -> bool:
    """Digits grouped as on a card, or a bare run that passes the Luhn check."""
    if not number.isdigit():
        return not number.startswith(("19", "20"))  # a list of years
    digits = [int(digit) for digit in reversed(number)]
    return digits[-1] > 1 and (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
