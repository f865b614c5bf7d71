"""Passwords, keys and card numbers. Repeats are bounded or anchored, so the search is linear in the text."""

import re
from collections.abc import Iterator

_HIDDEN = "[hidden]"

_LABEL = re.compile(
    r"(?<![a-z])(?:pass(?:word|wd|phrase|code)s?|pwd?|pin(?: (?:code|number))?|cv[vc]2?|otp|ssn|social security number"
    r"|(?:api|access|secret|private|licen[cs]e|auth|ssh|wi-?fi|recovery|encryption)[ _-]?(?:key|token)"
    r"|(?:security|door|gate|alarm|access|recovery|verification|lock|safe|garage) (?:code|combination)"
    r"|(?:seed|recovery) phrase|(?:card|account) number|(?P<vague>secret|token|key))(?![a-z])"
    r"|パスワード|パスコード|暗証番号|(?:API|アクセス|シークレット) ?(?:キー|トークン)"
    r"|秘密鍵|カード番号|セキュリティコード",
    re.IGNORECASE,
)
# What stands between a label and its value: "for the bank is now", ":", "は".
_LINK = re.compile(
    r"""["']?(?:(?P<sign>\s{0,8}[:=：]|[はがを][、:：]?)"""
    r"""|(?P<verb>['’]s|(?:,? (?:for|to|of|on|at|in)(?: [^\s:]{1,40}){1,4}?)?(?:,? (?:it['’]?s|is|was|are)\b:?|:))"""
    r"""|(?P<to> (?:(?:changed|set|reset) )?to\b))?(?: (?:now|still|just|actually"""
    r"""|currently|set to|changed to)\b){0,2}\s{0,8}""",
    re.IGNORECASE,
)
_VALUE = re.compile(r"""["“'`「][^"”'`」\n]{1,200}["”'`」]|\d{1,6}(?:[ -]\d{1,6}){1,7}(?![!-~])|[^\s、。]{1,64}""")
_CHANGED = re.compile(r"\b(?:chang|(?:re)?set|updat)", re.IGNORECASE)
_REST = re.compile(r"[^\s、。]+")
_PHRASE = re.compile(r"[^\n.,;!?]{1,200}")
_JAPANESE_ENDING = re.compile(r"です|でした|だよ|だ$|に(?:変|し|設定)|[をと]")
_JAPANESE_WORDS = re.compile(r"[\u4e00-\u9fff]")
_DESCRIPTION = re.compile(
    r"(?:a|an|the|my|not|too|so|very|in|on|for|to|and|that|what|also|being|no|always|never|weak|strong|wrong|long"
    r"|short|secure|safe|hard|easy|missing|invalid|incorrect|important|required|expired|stored|saved|broken)$",
    re.IGNORECASE,
)
_SHAPED = re.compile(
    r"(?<![A-Za-z0-9_-])(?:[sprgx]k[-_][A-Za-z0-9_-]{16,}|(?:gh[pousr]|github_pat|hf|gsk|npm)_[A-Za-z0-9_]{16,}"
    r"|(?:xox[a-z]|glpat|pypi)-[A-Za-z0-9_-]{10,}|A[KS]IA[A-Z0-9]{16}|AIza[A-Za-z0-9_-]{30,}"
    r"|eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_.-]{8,}|\d{3}-\d{2}-\d{4}(?![\d-]))"
    r"|(?<=Bearer )[A-Za-z0-9._~+/=-]{16,}"
    r"|-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----(?:[^-]|-(?!----))*+(?:-----END [A-Z ]{0,30}PRIVATE KEY-----)?"
)
_IN_ADDRESS = re.compile(r"://[^\s:/@]{0,100}:([^\s/@]{1,200})@")
_DIGITS = re.compile(r"(?<!\d)(?=(\d{4}([ -]?)(?:\d{4}\2\d{4}\2\d{4}|\d{6}\2\d{4,5})|\d{13,19})(?!\d))")
# Every match of the patterns above holds one of these, and most texts hold none.
_HINT = re.compile(
    r"pass|pw|pin|cv|otp|ssn|key|token|code|combination|phrase|number|secret|bearer|a[ks]ia|aiza|eyj"
    r"|_|k-|-----|xox|glpat|pypi|://|\d\d\d-\d\d-|\d{4}[ -]?\d{4}|パス|番号|キー|トークン|鍵|コード|ı|\u0307"
)


def mask(text: str) -> str:
    """The text with each password, key and card number hidden."""
    parts, position = [], 0
    for start, end in secret_spans(text):
        if start >= position:
            parts += [text[position:start], _HIDDEN]
        position = max(position, end)
    return "".join(parts) + text[position:]


def secret_spans(text: str) -> list[tuple[int, int]]:
    """In order of their start. They may overlap."""
    if not _HINT.search(text.casefold()):
        return []
    return sorted(
        [
            *_labelled(text),
            *(found.span() for found in _SHAPED.finditer(text)),
            *(found.span(1) for found in _IN_ADDRESS.finditer(text)),
            *(found.span(1) for found in _DIGITS.finditer(text) if _is_card(found[1])),
        ]
    )


def _labelled(text: str) -> Iterator[tuple[int, int]]:
    end = 0
    for label in _LABEL.finditer(text):
        link = _LINK.match(text, label.end()) if label.end() >= end else None
        found = link and _VALUE.match(text, link.end())
        if not link or not found:
            continue
        name, value, stated = label[0].lower(), found[0], bool(link["sign"] or link["verb"])
        stated = stated or bool(link["to"] and _CHANGED.search(text, max(0, label.start() - 30), link.end()))
        if value[0] not in "\"“'`「":
            value = _JAPANESE_ENDING.split(value)[0].rstrip(".,;")
        odd = len(value) >= 3 and bool(re.search(r"\d|[A-Za-z][!@#$%^&*_]|[a-z][A-Z]", value))
        if label["vague"]:
            secret = stated and odd and len(value) >= 8
        elif not stated:
            secret = odd and link.end() > label.end()
        else:
            secret = bool(value) and (odd or not (_DESCRIPTION.match(value) or _JAPANESE_WORDS.search(value)))
        if not secret:
            continue
        # A password of plain words may be several of them.
        words = not odd and value.isascii() and value.isalpha() and _PHRASE.match(text, found.start())
        longer = _REST.match(text, found.start()) if len(found[0]) == 64 else words if name.isascii() else None
        end = max(found.start() + len(value), longer.end() if longer else 0)
        yield found.start(), end


def _is_card(number: str) -> bool:
    """Digits grouped as on a card, or a bare run that passes the Luhn check."""
    if not number.isdigit():
        return not number.startswith(("19", "20"))  # a list of years
    digits = [int(digit) for digit in reversed(number)]
    return digits[-1] > 1 and (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
