"""Hide passwords, keys and card numbers. Repeats are bounded or anchored, so the search is linear in the text."""

import re
from collections.abc import Iterator

from jepa_memory.text.patterns import any_of, pattern

HIDDEN = "[hidden]"

Span = tuple[int, int]

# Labels, grouped by what their value can be: any words, a number, or a generated string.
_PASSWORD = any_of(r"""pas{1,3}[ -]?w(?:ord|rod|r?d)s?, pass[ -]?(?:phrase|code)s?, pwd?, (?<=--)pass, psk, pgpassword
    (?:seed|recovery) phrase, security answer, (?:wi-?fi|wpa2?|network) (?:key|code)""")
_NUMBER = any_of(r"""pin(?: code| number)?, cv[vc]2?, otp, ssn, sort code
    (?:access|recovery|verification|backup|2fa|unlock) codes?
    (?:security|door|gate|alarm|lock|padlock|locker|safe|garage) (?:codes?|combination|combo)
    (?:code|combination) (?:for|to) (?:the|my|our) (?:\w{1,12} )?(?:door|gate|alarm|safe|lock|locker|garage)
    (?:card|account|routing|passport|social security|national insurance) number""")
_KEY = any_of(r"""(?:api|access|secret|private|licen[cs]e|auth|ssh|recovery|encryption|product)[ _-]?(?:key|token)
    (?:client|jwt|app|webhook)[ _-]?secret""")
# Everyday words too, so they label a secret only when the value looks like one.
_VAGUE = any_of("secret, token, key, pass, login, credentials, combo, combination, cookie")
_FOREIGN = any_of(r"""(?:pass|kenn)wort, geheimzahl, contrase[ñn]a, clave(?= del? | es\b|:), mot de passe, mdp
    code secret, senha, palavra-passe, wachtwoord, has[łl]o, heslo, l[öo]senord(?:et)?, passord(?:et)?, adgangskoden?
    salasana(?:ni)?, jelsz(?:ó|avam), [şs]ifre(?:m|si|niz)?, parola(?:m|sı| d['’]ordine), kata sandi, mật khẩu
    парол[ья], пин-?код, κωδικός(?: πρόσβασης)?, كلمة (?:المرور|السر|مرور), رمز عبور, ה?סיסמה, पासवर्ड, পাসওয়ার্ড
    密[码碼], 口令, 密钥, 비밀번호, 비번, 패스워드, รหัสผ่าน""")
_JAPANESE = any_of("""パスワード, パスコード, 暗証番号, 秘密鍵, カード番号, 口座番号, マイナンバー
    セキュリティコード, (?:API|アクセス|シークレット) ?(?:キー|トークン), (?:wi-?fi|ログイン)のパス""")
_LABEL = pattern(
    r"(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))"  # a word, or the end of a name such as dbPassword
    rf"(?:(?P<password>{_PASSWORD})|(?P<number>{_NUMBER})|(?P<key>{_KEY})|(?P<vague>{_VAGUE}))(?![a-z])"
    rf"|(?P<foreign>{_FOREIGN})(?![a-z])|(?P<japanese>{_JAPANESE})"
)

# What stands between a label and its value: " = ", "は", " for the bank is now".
_SIGN = r"""(?:["']\]?)?(?:: ?(?:str|string|&str))?[ \t]{0,8}(?:[-=]>|:=|[!=]==?|[:=：])"""
_PURPOSE = r",? (?:for|to|of|on|at|in|I use)(?: [^\s:]{1,40}){1,5}?"
_VERB = rf"['’]s|(?:{_PURPOSE})?(?:[,?:]? (?:it['’]?s|it is|it was|is|was|are|will be)\b:?|:)| [-–—] |[はがを][、:：]?"
_FOREIGN_IS = any_of("ist, lautet, es, est, c['’]est, é, è, jest, je, är, là, adalah, это, είναι, هي, هو, היא")
_FOREIGN_PURPOSE = r"(?: [^\s:.,?!]{1,20}){0,4}?"
_FOREIGN_VERB = rf"{_FOREIGN_PURPOSE} {_FOREIGN_IS}(?= |:):?| ?(?:就?是|[为為]|改成|[는은]|คือ)[:：]?"
_ASIDE = r"(?: (?:now|still|just|actually|currently|set to|changed to|jetzt|ahora|agora|maintenant)\b){0,2}\s{0,8}"
_LINK = pattern(
    rf"(?:(?P<sign>{_SIGN})(?! it(?:['’]s| is| was) )|(?P<verb>{_VERB})|(?P<foreign>{_FOREIGN_VERB})"
    rf"|(?P<to>(?:{_PURPOSE})??(?: changed| set| reset)? (?:to|as)\b))?{_ASIDE}"
)
# After a label that is not English, words that are also English ones can be read as "is".
_FOREIGN_LINK = pattern(
    rf"(?:(?P<sign>{_SIGN})|(?P<foreign>{_FOREIGN_VERB}|{_FOREIGN_PURPOSE}(?: (?:is|to|on|er|war|era)\b| ?:)| [-–—] ))?"
    + _ASIDE
)
_CHANGED = pattern(r"\b(?:chang|(?:re)?set|updat)")

_QUOTED = re.compile(
    r"""[bru]?(?:(["'`])(?![\s),;\]])(?:(?!\1).){1,200}\1(?![A-Za-z])|[“‘「«„][^\n”’」»“]{1,200}[”’」»“])"""
)
_GROUPS_OF_DIGITS = r"\d{1,6}(?:(?:[ -]|, (?=\d{4}))\d{1,6}){1,20}(?=[.,]|[^!-~]|$)"
_VALUE = re.compile(rf"{_GROUPS_OF_DIGITS}|[^\s、。，]{{1,64}}")
_REST_OF_VALUE = re.compile(r"[^\s、。，]*")
_END_OF_VALUE = re.compile(
    r"です|でした|だよ|だ$|に(?:変|し|設定)|[をと]|(?<=[!-~])[\u0e00-\u0e7f\u4e00-\ud7af]|[&;][\w ]+="
)
_ODD = re.compile(r"\d|[^\W\d][!@#$%^&*_]+\w|[A-Za-z][@#$%^&*]|[a-z][A-Z]")

# Code that stands for a secret and does not hold one.
_PLACEHOLDER = pattern(
    r"""\$[{(]|(?-i:\$(?:[A-Z_]+|[a-z_]+|\d)(?![\w$@!]))|\{|<|%[s(]|%\w+%|[:@][a-z_]+$|\\n|\[hidden\]"""
    r"|[\W_]*$|(?:\w+-)?x{3,}[x-]*$|(?:your|insert|enter|replace)[ _-]|required\b"
)
_EXPRESSION = re.compile(
    r"[&*!(]?[A-Za-z_]\w*(?:(?:\??\.|::|->)[A-Za-z_]\w*)*!?[(\[<](?!\d+\)\w)"  # a call or a subscript
    r"|[A-Za-z_]\w*(?:(?:\??\.|::|->)[A-Za-z_]+\d?)+[!?]?$|[(\[]|f[\"']|[~.]{0,2}/[\w.-]+(?:/|$)"
)
_NAME = re.compile(r"[A-Za-z_]+|[a-z_]*(?:pass|pw|key|token|secret)[a-z_]*\d|[A-Za-z]\w*_[A-Za-z]+\d?")
_SECTION = re.compile(r"^\[(?!hidden)[\w .-]+\]\r?$", re.MULTILINE)
_ARGUMENT = re.compile(r"\w{1,64}[,)]")
_SETTING = re.compile(r"(?:^|\s)[A-Z_]+$")
_NOT_RANDOM = re.compile(
    r"\w+=[^=]|[^@]+@\w+\.|\w+://|\w+(?:-[a-z]{3,})+$|[A-Za-z]+\d{0,3}(?:[_.:-][A-Za-z]+)+[_.:-]?\d{0,2}$"
)

# Words that talk about a password and do not give it.
_FUNCTION_WORD = pattern(
    any_of(r"""an?, the, my, your, our, his, her, their, its?, this, that, these, those, i, you, we, they, he, she, me
        is, are, was, were, be, been, am, do, does, did, has, have, had, can, cannot, could, will, would, should, must
        \w+['’](?:t|s|m|d|ll|ve|re), dont, cant, wont, not, no, nope, nah, never, yes, yeah, yep, ok, okay, sure, sorry
        what, why, how, when, where, who, which, and, or, but, so, if, because, as, than, like, in, on, at, for, to, of
        with, without, from, by, about, under, over, behind, inside, below, above, up, down, out, off, here, there
        too, very, quite, rather, pretty, super, way, kinda, also, always, often, almost, already, again, just, only
        now, still, today, yesterday, last, next, all, any, some, each, every, both, more, less, most, much, many
        (?:some|any|no|every)(?:thing|where|one|times), one, same, please, thanks, thank, btw, lol, idk, dunno, maybe
        hm+, u+[hm]+, wait, hold, let, help, skip, cancel, stop, never ?mind, nvm, hi, hello, hey, done, later
        forgot, str, string, text, bytes, bool, boolean, int, varchar, char
        none, null, nil, undefined, true, false, await, lambda, function""")
)
_DESCRIPTION = pattern(
    any_of(r"""\w{2,}(?:ed|ing|ly), \w{2,}(?:[ai]ble|ive|ous|ful|less|ical|ional|ary|ory), \w+-\w+(?:ed|ive|ing)
        (?:in|un)?(?:correct|valid|secure|safe|known|important|sufficient), weak(?:er)?, strong(?:er)?, long(?:er)?
        short(?:er)?, wrong, right, hard, easy, simple, complex, good, bad, fine, great, old, new, different, unique
        similar, random, blank, empty, secret, private, public, personal, default, case, stupid, dumb, silly, weird
        rubbish, garbage, trash, crap, junk, useless, lost, gone, stolen, broken, forgotten, written, hidden, shown
        sent, kept, set, reset, stuck, due, ready, enough, part, plaintext, plain, clear, okay, obvious, common""")
)
_QUANTITY = pattern(r"\d{1,3}\+?[ -](?:\w{1,10} )?(?:char|digit|letter|word|bit|byte|day|week|month|year)")
_CLAUSE = re.compile(r"(?:(?! #)[^\n.,;:!?()]|[.,;!?](?=\w)){1,200}")
_CONNECTIVE = pattern(r"and|but|so|for|if|btw|lol|please|thanks|now|ok|okay|i")
_TOPIC = pattern(r"\b(?:an?|any|every|each|forg[oe]t\w*|lost|reset|about|wrong|invalid|enter|confirm)(?: \w+){0,2} $")
_JAPANESE_TALK = re.compile(r".*[\u4e00-\u9fff]|な[んにい]|ど[これう]|いくつ|[あわ][りか]|.*(?:ます|ません|ない)")

_TOKEN = any_of(r"""[sprgx]k[-_](?![a-z]+(?:[_-][a-z]{1,15})+(?![\w-]))[\w-]{16,}
    (?:gh[pousr]|github_pat|hf|gsk|npm|whsec)_(?![a-z]+_[a-z_]+\b)\w{16,}, (?:xox[a-z]|glpat|pypi)-[\w-]{10,}
    A[KS]IA[A-Z0-9]{16}, AIza[\w-]{30,}, eyJ[\w-]{8,}\.[\w.-]{8,}""")
_SOCIAL_SECURITY = r"\d{3}-\d{2}-\d{4}(?![\d-])"
_IBAN = r"[A-Z]{2}\d\d(?: ?[A-Z0-9]{4})(?: ?\d{4}){2,6}(?: ?\d{1,3})?\b"
_ARMOR = r"[A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_PRIVATE_KEY = rf"-----BEGIN {_ARMOR}(?:[^-]|-(?!----))*+(?:-----END {_ARMOR})?"
_GENERATED = r"(?=[\w%.:/+=~@-]{0,80}\d)"
_COOKIE = r"(?i:sess(?:ion)?(?:[_-]?id)?|\bsid|remember_me|\bauth|cf_clearance)"
# Known by their shape or their place. In each, the first group is the secret.
_SHAPES = [
    re.compile(source, re.ASCII)
    for source in (
        rf"(?<![\w-])({_TOKEN}|{_SOCIAL_SECURITY}|{_IBAN})",
        rf"({_PRIVATE_KEY}|{re.escape(HIDDEN)})",
        r"(?:Bearer|Authorization: Basic) (?![A-Z_]+\b|your)([\w.~+/=-]{16,})",
        r"://[^\s:/@]{0,100}:(?![${<])([^\s/@]{1,200})@",
        r"\bmysql\w{0,8} [^\n]{0,200}?(?<= )-p(?![\"']?\$)(\S+)",
        r"\bcurl [^\n]{0,200}?(?<= )(?:-u|--user) [^\s:]{1,100}:(?![${<])(\S+)",
        r"(?i:<password>)(?![${])([^<\n]{1,200})</",
        r"\bWIFI:[^\n]{0,100}?(?<=[;:])P:([^;\n]{1,100});",
        rf"""{_COOKIE}(?:=["']?|["']?: ?["']| = ["']){_GENERATED}([\w%.:/+=~-]{{12,}}+)(?![(\[])""",
        rf"(?:hooks\.[\w.]{{1,30}}/\w{{1,20}}|(?i:/webhooks?(?:b2)?|/hooks?|/with/key))/{_GENERATED}"
        r"(?=[\w/@-]{0,200}?(?:[A-Za-z\d]{16}|-[a-f\d]{12}))([\w/@-]+)",
        rf"(?i:cookie): [^\n]{{0,400}}?={_GENERATED}([\w%.:/+=~-]{{16,}})",
        r"/hooks/catch/(\d+/\w+)",
        r"(?:\bbot|\b)(\d{8,10}:AA[\w-]{30,})",
        r"[?&](?:sig|signature|X-Amz-Signature)=([\w%+/=-]{16,})",
    )
]
_NO_NOUN = r"(?! (?!(?:for|on|at|to|and|but|so|now|btw)\b)[a-z])"  # as "manager" is in "my password manager"
# Known by their place only if they look like no word: "hunter2 is my password", "the wifi is Home / hunter2".
_PLACES = [
    pattern(
        rf"(?<!\S)(\S{{4,64}}) (?:is|was|as) (?:my|our|the) (?:[\w-]{{1,20}} ){{0,2}}(?:{_PASSWORD}|pin)\b{_NO_NOUN}"
    ),
    pattern(r"\b(?:login|credentials|creds)(?: is| are|:) [^\s/:]{1,64}(?: ?[/:] ?| and )(\S+)"),
    pattern(
        r"\b(?:wi-?fi|wlan|ssid)(?: network| name| details| login)?(?: is|['’]s|:) [^\n/,|]{1,32}?"
        rf"(?: ?[/|] ?|, | - )(?![\d.]{{1,8}} ?[gm](?:hz|b)|802\.)(\S{{7,62}}[^\s.,])(?!\w){_NO_NOUN}"
    ),
]
_DIGITS = re.compile(r"(?<!\d)(?=(\d{4}([ -]?)(?:\d{4}\2\d{4}\2\d{4}|\d{6}\2\d{4,5})|\d{13,19})(?!\d))")
# Every match of the patterns above holds one of these, and most texts hold none, so most searches end here.
_HINT = re.compile(
    r"pas[sw -]|pw|pin|cv|otp|ssn|key|token|code|comb|phrase|number|secret|answer|login|cred|bearer|basic|mysql|curl"
    r"|a[ks]ia|aiza|eyj|_|k-|-----|xox|glpat|pypi|://|\[hidden|\d\d\d-\d\d-|\d{4}[ -]?\d{4}"
    r"|psk|cookie|sess|sid|auth|hook|sig|wi-?fi|wlan|パス|番号|ナンバー|キー|トークン|鍵|コード|ı|\u0307"
)
_FOREIGN_HINT = re.compile(_FOREIGN)

# A question that asks for a secret, and the words around a bare answer.
_QUESTION = re.compile(r"[^.!?？。\n]+[?？]?")
_REQUEST = pattern(
    r"\b(?:what|enter|type|tell|give|send|provide|paste|share|choose|(?:have|get) your|need (?:your|the))\b"
)
_ABOUT = pattern(
    r"\b(?:never|when|where|why|how|who|which|what (?:kind|type|sort|happen\w+|error|makes|do you think))\b"
)
_AFTER_REQUEST = pattern(r"\W*$| (?:for|to|of|on|is|was|again|please|here|below|now|so|and|you|do|would)\b|,| \(")
_ANSWER = pattern(
    r"\s*(?:(?:yes|yeah|sure|ok|okay|oh|um|hmm|i think|maybe|try|use|it['’]?s|it is|it was|that['’]s|should be"
    r"|here(?: it is| you go)?|es ist|es|c['’]est)[,.:!]?\s+){0,3}"
    r"(?P<value>[^\n]+?)(?:,? (?:thanks|thank you|i think|i believe|please))?(?:\.|(?<= thanks)!)?\s*"
)
_LONGEST_ANSWER = 300
_REACH = 600  # characters; no label or other sign of a secret stands further from it
_LONGEST_VALUE = 4000  # characters


def mask(text: str) -> str:
    """Return the text with each password, key and card number hidden."""
    # Hiding one value can bring another within reach of its label.
    while (masked := _hide(text, secret_spans(text))) != text:
        text = masked
    return text


def mask_answer(text: str, question: str) -> str:
    """Mask a message, and hide it too if it is the bare password, PIN or key that the question asks for."""
    text = mask(text)
    answer = _ANSWER.fullmatch(text) if len(text) <= _LONGEST_ANSWER and HIDDEN not in text else None
    if answer and any(_answers(answer["value"], label) for label in _asked_labels(question)):
        return _hide(text, [answer.span("value")])
    return text


def shows_secret(text: str, span: Span) -> bool:
    """Tell whether a part of a text may need masking, reading only what stands near it."""
    start, end = span
    earliest = max(start - _LONGEST_VALUE, 0)
    word = max(text.rfind(" ", earliest, start), text.rfind("\n", earliest, start), earliest)
    near = text[max(word - _REACH, 0) : end + _REACH]
    return mask(near) != near or "PRIVATE KEY" in text  # the one secret that runs over many lines


def secret_spans(text: str) -> list[Span]:
    """Find the secrets, those already hidden included, in order of their start. They may overlap."""
    if not _HINT.search(text.casefold()) and not _FOREIGN_HINT.search(text.lower()):
        return []
    return sorted(
        [
            *_labelled(text),
            *(found.span(1) for shape in _SHAPES for found in shape.finditer(text)),
            *(found.span(1) for place in _PLACES for found in place.finditer(text) if _is_odd(found[1])),
            *(found.span(1) for found in _DIGITS.finditer(text) if _is_card(found[1])),
        ]
    )


def _hide(text: str, spans: list[Span]) -> str:
    parts, position = [], 0
    for start, end in spans:
        if start >= position:
            parts += [text[position:start], HIDDEN]
        position = max(position, end)
    return "".join(parts) + text[position:]


def _labelled(text: str) -> Iterator[Span]:
    end = 0
    for label in _LABEL.finditer(text):
        link = (_FOREIGN_LINK if label["foreign"] else _LINK).match(text, label.end())
        if label.end() >= end and link and (length := _secret_length(label, link)):
            end = link.end() + length
            yield link.end(), end


def _secret_length(label: re.Match[str], link: re.Match[str]) -> int:
    """Measure the secret that follows a label and its link: 0 if there is none."""
    text, start = label.string, link.end()
    quoted = _QUOTED.match(text, start)
    if quoted and link[0]:
        return len(quoted[0]) if _is_literal(quoted[0].lstrip("bru")[1:-1], label, link) else 0
    found = _VALUE.match(text, start)
    if not found or _QUANTITY.match(text, start):
        return 0
    value = _trimmed(found[0])
    if value.startswith(('"', "'")) or _PLACEHOLDER.match(value) or _is_code(value, label, link):
        return 0
    if not _is_bare_secret(value, label, link):
        return _passphrase_length(label, link)
    rest = _REST_OF_VALUE.match(text, found.end())
    is_cut_short = len(found[0]) == 64 and len(value) > 60  # by the limit in _VALUE
    return rest.end() - start if rest and is_cut_short else len(value)


def _trimmed(value: str) -> str:
    """Cut off the punctuation and the word endings that follow a value."""
    value = _END_OF_VALUE.split(value)[0].rstrip(".,;:?")
    return value if "(" in value or "{" in value else value.rstrip(")}\"'`")


def _is_literal(value: str, label: re.Match[str], link: re.Match[str]) -> bool:
    """Tell whether a quoted string after a label is a secret."""
    if _PLACEHOLDER.match(value):
        return False
    if label["vague"] or label["number"]:
        return _is_bare_secret(value, label, link)
    names_a_field = bool(_LABEL.search(value)) and not _is_odd(value.replace("_", " ")) and not value.isalpha()
    return not names_a_field and value.lower() != label[0].lower() and (_is_stated(label, link) or link[0] == " ")


def _is_code(value: str, label: re.Match[str], link: re.Match[str]) -> bool:
    """Tell whether an unquoted value is an expression or a variable."""
    sign, before = link["sign"], _before(label, 300)
    if not sign:
        return bool(_EXPRESSION.match(value)) and (not _is_odd(value.replace("_", "")) or value.endswith("()"))
    if _EXPRESSION.match(value):
        return True
    if not _NAME.fullmatch(value) or _is_setting(label, link):
        return False
    if before.rfind("{") > before.rfind("}") or (_LABEL.search(value) and sign.endswith(":")):
        return True
    return not sign.endswith((":", "："))


def _is_setting(label: re.Match[str], link: re.Match[str]) -> bool:
    """Tell whether an assignment is in configuration, where a bare word is a literal and no variable."""
    before = _before(label, 300)
    if before.rfind("(") > before.rfind(")") or before.rfind("{") > before.rfind("}"):
        return False
    if link[0] == "=":
        return not _ARGUMENT.match(label.string, link.end())
    if link[0] == ": ":
        return bool(_SETTING.search(before[-40:] + label[0]))
    return link[0].strip() == "=" and bool(_SECTION.search(before))


def _is_bare_secret(value: str, label: re.Match[str], link: re.Match[str]) -> bool:
    """Tell whether one unquoted word is the kind of secret that its label names."""
    stated = _is_stated(label, link)
    if label["vague"]:
        long_enough = len(value) >= 8 if stated else len(value) >= 24 and value.isalnum()
        return long_enough and _is_random(value)
    if not stated and link[0].strip(" "):
        return link.lastgroup == "to" and len(value) >= 4 and _is_random(value)
    if not link[0] and label[0].isascii():  # "pin13"
        return False
    if label["number"]:
        return sum(map(str.isdigit, value)) >= 3 + (label[0].lower() == "pin")
    if label["japanese"]:
        return _is_odd(value) if not stated else not _JAPANESE_TALK.match(value)
    if not stated:
        return len(value) >= 4 and _is_random(value)
    if link["sign"] and _is_setting(label, link):
        return not _FUNCTION_WORD.fullmatch(value)
    return _is_odd(value) and not re.fullmatch(r"\w+(?:-[a-z]+)*-[a-z]+ed|.*[\u4e00-\u9fff].*", value)


def _passphrase_length(label: re.Match[str], link: re.Match[str]) -> int:
    """Measure a password that is made of plain words: 0 if the words only talk about one."""
    clause = _CLAUSE.match(label.string, link.end())
    if not clause or not (label["password"] or label["foreign"]) or not _is_stated(label, link):
        return 0
    is_indented = "\n" in link[0] and not link[0].endswith("\n")
    if is_indented or label.string.startswith(":", clause.end()):  # a block of code, or the next field of a form
        return 0
    if label["foreign"] or link["foreign"]:  # its adjectives are unknown, so only a lone name or a field's value counts
        word = clause[0].rstrip()
        is_lone = word.isascii() and word.isalpha() and not label.string.startswith("?", clause.end())
        return len(word) if is_lone and (word.istitle() or link["sign"]) else 0
    if label[0].lower().endswith("words") or (link.lastgroup != "to" and _TOPIC.search(_before(label, 40))):
        return 0
    words = clause[0].rstrip()
    is_name = link.lastgroup == "verb" and words.isalpha() and words.istitle() and not _FUNCTION_WORD.fullmatch(words)
    return len(words if is_name else _passphrase(words))


def _passphrase(clause: str) -> str:
    """Return the words that open a clause, unless they read as grammar or as a description."""
    words = clause.rstrip().split(" ")
    count = next((place for place, word in enumerate(words) if _FUNCTION_WORD.fullmatch(word)), len(words))
    if not count or (count < len(words) and not _CONNECTIVE.fullmatch(words[count])):
        return ""
    if _DESCRIPTION.fullmatch(words[0]) and (count < 3 or words[0].endswith(("ed", "ing", "ly"))):
        return ""
    phrase = " ".join(words[:count])
    return phrase if len(phrase) >= 3 and phrase[0].isalnum() else ""


def _asked_labels(question: str) -> Iterator[re.Match[str]]:
    """Find the labels that a message asks for. Each match is made within its own sentence."""
    for sentence in _QUESTION.findall(question[-1000:]):
        asks = sentence.rstrip().endswith(("?", "？", ":", "：")) or _REQUEST.search(sentence)
        if asks and not _ABOUT.search(sentence):
            for label in _LABEL.finditer(sentence):
                if label["foreign"] or label["japanese"] or _AFTER_REQUEST.match(sentence, label.end()):
                    yield label


def _answers(value: str, label: re.Match[str]) -> bool:
    """Tell whether a bare answer can be the secret that a label names."""
    value = value.strip("\"'`“”「」").removesuffix("です")
    if re.fullmatch(r"\d[\d -]{2,}", value):
        return not label["vague"] or len(value) >= 8
    if " " not in value and _is_odd(value):
        return not label["vague"] or len(value) >= 8
    value = value.rstrip("!")
    asks_for_words = label["password"] and _REQUEST.search(label.string)
    if not asks_for_words or _QUANTITY.match(value) or "?" in value:
        return False
    return value != "" and _passphrase(value) == value


def _before(label: re.Match[str], length: int) -> str:
    return label.string[max(0, label.start() - length) : label.start()]


def _is_stated(label: re.Match[str], link: re.Match[str]) -> bool:
    """Tell whether a link gives the label a value, as "is" and "changed … to" do."""
    if link.lastgroup == "to":
        return bool(_CHANGED.search(_before(label, 30) + link[0]))
    return link.lastgroup is not None


def _is_odd(value: str) -> bool:
    """Tell whether a value looks like no word."""
    return len(value) >= 3 and bool(_ODD.search(value))


def _is_random(value: str) -> bool:
    """Tell whether a value looks like no word, name in code or address."""
    is_name = value.isalpha() and not re.search(r"[A-Z]{2}[a-z]+[A-Z]", value)
    return _is_odd(value) and not is_name and not _NOT_RANDOM.match(value)


def _is_card(number: str) -> bool:
    """Tell whether digits are grouped as on a card, or are a bare run that passes the Luhn check."""
    if not number.isdigit():
        return not number.startswith(("19", "20"))  # a list of years
    digits = [int(digit) for digit in reversed(number)]
    checksum = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return digits[-1] > 1 and checksum % 10 == 0
