"""Japanese clauses that say something about the writer, who is usually left unnamed."""

import re
from collections.abc import Iterator

from jepa_memory.extraction.candidates import Candidate
from jepa_memory.extraction.importance import ASKED_FOR
from jepa_memory.extraction.rules.confidence import LIKELY, PLAIN
from jepa_memory.text.patterns import any_of

_LONGEST = 200
_KANA = re.compile(r"[\u3041-\u30ff]")  # which Chinese lacks
# A Latin full stop ends a sentence too, unless it is inside a word or a number: "Node.js", "1.5".
_SENTENCE = re.compile(r"(?:[^。．！？!?\n.]|(?<=[0-9A-Za-z０-９])[.．](?=[0-9A-Za-z０-９]))++[？?]?")
# A clause ends at a conjunctive form, or at a comma after a predicate.
_CUT = re.compile(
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
# What follows in the message is a text to work on, or a part that the writer plays.
_NOT_OWN = re.compile(
    r"(?:翻訳|英訳|訳|添削|校正|要約|返信)[しを][^。\n:：]{0,12}[。:：\n]|ロールプレイ|なりきって|という設定|ごっこ"
)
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
_ANOTHER_SUBJECT = re.compile(
    r"は|^(?:[妻夫母父姉妹兄弟娘彼]|息子|両親|友達|友人|同僚|上司|彼女|彼氏|\w+さん)[がも](?!い[まる])"
)
_SOMEONE_ELSE = re.compile(r"飼[っい]|[がも]い[まる]|生まれ[また]")  # after which "名前は" is not the writer's name
_LASTING = re.compile(
    any_of(r"""好き, 好物, 嫌い, きらい, 苦手, 得意, 趣味, ハマって, はまって
        アレルギー, ベジタリアン, ヴィーガン, ビーガン
        名前は, ニックネーム, あだ名, 誕生日, 出身, 生まれ, \d[歳才], 住んで, 在住, 引っ?越[しす], 結婚, 飼って
        働いて, 勤めて, 勤務, 転職, 就職, 退職, 仕事は, 職業は, 習って, 通って, 勉強して, をして(?:い|ま|る)
        予定, つもり, [にへ]行(?:き|く|った), 旅行, 出張, 毎[日朝晩週月年], [がも]い(?:ます|る)$
        食べ(?:ない|ません|られ|れな|ます), 飲(?:まない|みません|めな|めませ|みます), [や辞]め[たま]""")
)


def japanese_facts(text: str) -> Iterator[Candidate]:
    handover = _NOT_OWN.search(text)
    other = _SOMEONE_ELSE.search(text)
    for sentence in _SENTENCE.finditer(text, 0, handover.end() if handover else len(text)):
        if len(sentence[0]) <= _LONGEST and _KANA.search(sentence[0]):
            for said, span in _clauses(sentence):
                if _UNREAL.search(said) or _NOT_OWN.search(said):
                    break
                if said.startswith("名前は") and other and other.start() < span[0]:
                    continue
                if fact := _fact(said, span):
                    yield fact


def _clauses(sentence: re.Match[str]) -> Iterator[tuple[str, tuple[int, int]]]:
    cuts = [cut.span() for cut in _CUT.finditer(sentence.string, *sentence.span())]
    starts, ends = [sentence.start(), *(end for _, end in cuts)], [*(start for start, _ in cuts), sentence.end()]
    for start, end in zip(starts, ends, strict=True):
        said = _OPENING.sub("", sentence.string[start:end], count=1)
        yield said.rstrip(), (end - len(said), end)


def _fact(said: str, span: tuple[int, int]) -> Candidate | None:
    if said.endswith(("？", "?")):
        return None
    if name := _CALL_ME.match(said):
        return Candidate(text=f"私のニックネームは{name[1]}です", confidence=PLAIN, span=span)
    if name := _NAME.match(said):
        return Candidate(text=f"私の名前は{name[1]}です", confidence=PLAIN, span=span)
    said, to_remember = _REMEMBER.subn("", said)
    lasting = _LASTING.search(said)
    if (
        len(said) < 4
        or not _KANA.search(said)
        or _NOT_A_FACT.search(said)
        or not (to_remember or lasting or _SELF.match(said))
    ):
        return None
    if to_remember:
        return Candidate(text=_sentence(said), importance=ASKED_FOR, span=span)
    return Candidate(text=_sentence(said), confidence=PLAIN if lasting else LIKELY, span=span)


def _sentence(clause: str) -> str:
    """With a finite ending, and the writer as its subject if it has none."""
    clause = re.sub(r"(?<=[すだた])(?:よね|よ|ね)$", "", clause)
    clause = re.sub(r"(?<=ギー|アン|ガン)$", "です", clause)  # "卵アレルギーなので" leaves a bare noun
    for ending, finite in _FINITE.items():
        if clause.endswith(ending):
            clause = clause.removesuffix(ending) + finite
            break
    return clause if _SELF.search(clause) or _ANOTHER_SUBJECT.search(clause) else f"私は{clause}"
