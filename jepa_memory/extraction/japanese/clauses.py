"""Finds the Japanese clauses that say something about the writer, who is usually left unnamed."""

import re
from collections.abc import Iterator
from dataclasses import replace

from jepa_memory.extraction.candidates import Candidate
from jepa_memory.extraction.japanese.meaning import PEOPLE, describe
from jepa_memory.text.patterns import any_of, pattern

_SCRIPT = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]")
_KANA = re.compile(r"[\u3041-\u30ff]")  # which Chinese lacks
_ENGLISH = re.compile(r"[A-Za-z] [a-z]|^[A-Za-z']+ ")
_GRAMMAR = re.compile(r"^[私僕俺][はの]|[A-Za-z](?:[はがをにでのと]| [はがを])|^[^A-Za-z].*(?:です|ます|ました)")
# Code, quoted lines and text to work on. These see the whole message, so each repeat is bounded or possessive.
_UNASSERTED = pattern(
    r"```(?:[^`]|`(?!``))*+(?:```)?|(?m:^[ \t]{0,16}(?:>|//|# |(?:assistant|system|ai):|[\w.]{1,40} = ).*)"
    r"|\b(?:translate|proofread|correct|rewrite|summari[sz]e|reply|you say|said|wrote)\b"
    r"(?:[^.!?:\n]{0,80}:|[^.!?:\n]{0,40}\b(?:this|following|below)\b[^.!?:\n]{0,40}[.?]? ?\n)(?s:.*)"
)
_QUOTE = re.compile(r'(?<!\\)"(?:[^"\\\n]|\\.){0,4000}+"|“[^“”]{0,4000}+”|「[^「」]{0,4000}+」')
_SPEECH = re.compile(r"[.!?。]|私|僕|です|ます|好き|.{63}")  # any other quotation is a name or a title
_JOKE = pattern(r"冗談(?:です|だ)|なんちゃって|\bjk\b|\bjust kidding\b")
_HANDOVER = re.compile(
    r"(?:翻訳|英訳|訳|添削|校正|要約|返信)[しを][^。\n:：]{0,12}[。:：\n]|ロールプレイ|なりきって|という設定|ごっこ"
)
# A Latin full stop ends a sentence too, unless it is inside a word or a number: "Node.js", "1.5".
_SENTENCE = re.compile(r"(?:[^。．！？!?\n.]|(?<=[0-9A-Za-z０-９])[.．](?=[0-9A-Za-z０-９]))++[？?]?")
_CUT = re.compile(  # a conjunctive form, or a comma after a predicate
    r"(?<=です|ます)(?:が|けど|し|ので|から)、?|(?:(?<=[いるだ])(?:けど|し)|なので|ので|だから)、"
    r"|(?<=好きで|嫌いで|苦手で|ギーで|出身で|ていて|でいて|があり|あって)、|(?<=です|ます)、"
)
_FINITE = {"ていて": "ています", "でいて": "でいます", "があり": "があります", "あって": "あります", "で": "です"}
_FILLER = any_of("こんにちは, こんばんは, はじめまして, あと, それと, そして, でも, はい, いいえ, うん, えっと, あの")
_OPENING = re.compile(rf"(?:[\s、]|{_FILLER}[、,]|ちなみに,?|実は,?)*+")
_REMEMBER = re.compile(
    r"(?:ということ|こと|って|と)?[をは]?、?(?:覚えて|おぼえて|忘れないで)(?:おいて|いて|て)?(?:ください|下さい|ね)?$"
)
_UNREAL = re.compile(r"もし(?![てたまな])|仮に|たとえば|例えば|だったら|としたら|ならば?、|翻訳|訳して")
_NOT_A_FACT = re.compile(
    any_of(r"""(?:です|ます|ません|でしょう|の)か, かな, っけ, ください, 下さい, [ほ欲]しい, んで
        (?<![てで]い)(?<!あっ)て[ねよ]?, てくれる?, かも(?:しれ\w{2,3})?, らしい, そうです""")
    + r"$|あなた|ありがと|お願い|すみません|質問|エラー|^(?:それ|これ|あれ)"
)
_I = any_of("私, 僕, 俺, わたし")
_CALL_ME = re.compile(
    rf"(?:{_I}(?:のこと)?[はを]、?)?(?:これからは?、?)?「?([^、「」]{{1,20}}?)」?(?:と|って)(?:呼んで|よんで|呼ばれ)"
)
_NAME = re.compile(rf"(?:{_I}は)?([^、]{{1,20}}?)と(?:申します|いいます|言います)$")
_SELF = re.compile(rf"{_I}|ぼく|うちの|自分")
_SUBJECT = re.compile(rf"は|^(?:{PEOPLE}|\w+さん)[がも](?!い[まる])")
_SOMEONE_ELSE = re.compile(r"飼[っい]|[がも]い[まる]|生まれ[また]")  # after which "名前は" is not the writer's name
_LASTING = re.compile(
    any_of(r"""好き, 好物, 嫌い, きらい, 苦手, 得意, 趣味, [ハは][マま]って, アレルギー, ベジタリアン, (?:ヴィ|ビ)ーガン
        名前は, ニックネーム, あだ名, 誕生日, 出身, 生まれ, \d[歳才], 住んで, 在住, 引っ?越[しす], 結婚, 飼って
        働いて, 勤めて, 勤務, 転職, 就職, 退職, 仕事は, 職業は, 習って, 通って, 勉強して, をして(?:い|ま|る)
        予定, つもり, [にへ]行(?:き|く|った), 旅行, 出張, 毎[日朝晩週月年], [がも]い(?:ます|る)$
        食べ(?:ない|ません|られ|れな|ます), 飲(?:まない|みません|めな|めませ|みます), [や辞]め[たま]""")
)


def is_japanese(text: str) -> bool:
    """Say whether a sentence is Japanese, and not English with a borrowed word."""
    return bool(_SCRIPT.search(text) and (_GRAMMAR.search(text) or not _ENGLISH.search(text)))


def facts(message: str) -> list[Candidate]:
    """Find the Japanese facts in a message, in order, with dates as written."""
    text = _own_words(message)
    other = _SOMEONE_ELSE.search(text)
    found = []
    for sentence in _SENTENCE.finditer(text):
        if len(sentence[0]) > 200 or not _KANA.search(sentence[0]):
            continue
        for said, span in _clauses(sentence):
            if _UNREAL.search(said):
                break
            names_another = said.startswith("名前は") and other and other.start() < span[0]
            if names_another or said.endswith(("？", "?")) or not is_japanese(said):
                continue
            if fact := _fact(said):
                found.append(replace(fact, span=span))
    return found


def _own_words(message: str) -> str:
    """Blank what the writer does not assert, leaving the rest at its place in the message."""
    text = _UNASSERTED.sub(lambda found: "\n" * len(found[0]), message.replace("\r", " "))
    text = _QUOTE.sub(lambda found: "\n" * len(found[0]) if _SPEECH.search(found[0]) else found[0], text)
    parts, position = [], 0
    for joke in _JOKE.finditer(text):  # it takes back the sentence before it
        before = text[position : joke.start()].rstrip(".!?。！ ")
        start = position + 1 + max(before.rfind(stop) for stop in ".!?。！\n")
        parts += [text[position:start], "\n" * (joke.end() - start)]
        position = joke.end()
    text = "".join(parts) + text[position:]
    handover = _HANDOVER.search(text)  # the rest is a text to work on, or a part that the writer plays
    return text[: handover.end()] if handover else text


def _clauses(sentence: re.Match[str]) -> Iterator[tuple[str, tuple[int, int]]]:
    cuts = [cut.span() for cut in _CUT.finditer(sentence.string, *sentence.span())]
    starts = [sentence.start(), *(end for _, end in cuts)]
    ends = [*(start for start, _ in cuts), sentence.end()]
    for start, end in zip(starts, ends, strict=True):
        said = _OPENING.sub("", sentence.string[start:end], count=1)
        if not _HANDOVER.search(said):
            yield said.rstrip(), (end - len(said), end)


def _fact(said: str) -> Candidate | None:
    for label, form in (("ニックネーム", _CALL_ME), ("名前", _NAME)):
        if name := form.match(said):
            return replace(describe(f"私の{label}は{name[1]}です"), confidence=0.9)
    said, asked = _REMEMBER.subn("", said)
    if asked:
        confidence = 1.0
    elif _LASTING.search(said):
        confidence = 0.9
    elif _SELF.match(said):
        confidence = 0.6
    else:
        return None
    if len(said) < 4 or not _KANA.search(said) or _NOT_A_FACT.search(said):
        return None
    said = re.sub(r"(?<=[すだた])(?:よね|よ|ね)$", "", said)
    said = re.sub(r"(?<=ギー|アン|ガン)$", "です", said)  # "卵アレルギーなので" leaves a bare noun
    said = re.sub(f"{any_of(_FINITE)}$", lambda ending: _FINITE[ending[0]], said)
    said = said if _SELF.search(said) or _SUBJECT.search(said) else f"私は{said}"
    return replace(describe(said), confidence=confidence, importance=0.9 if asked else 0.0)
