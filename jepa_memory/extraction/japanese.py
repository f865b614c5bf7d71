"""Japanese clauses that say something about the writer, who is usually left unnamed."""

import re
from collections.abc import Iterator

from jepa_memory.extraction.candidates import Candidate
from jepa_memory.extraction.lexicon import JAPANESE

_LONGEST = 200
# A Latin full stop ends a sentence too, unless it is inside a word or a number: "Node.js", "1.5".
_SENTENCE = re.compile(r"(?:[^。．！？!?\n.]|(?<=[0-9A-Za-z０-９])[.．](?=[0-9A-Za-z０-９]))++[？?]?")
# A clause ends at a conjunctive form, or at a comma after a predicate.
_CUT = re.compile(
    r"(?<=です|ます)(?:が|けど|し|ので|から)、?|(?:(?<=[いるだ])(?:けど|し)|なので|ので|だから)、"
    r"|(?<=好きで|嫌いで|苦手で|ギーで|出身で|ていて|でいて|があり|あって)、|(?<=です|ます)、"
)
_FINITE = {"ていて": "ています", "でいて": "でいます", "があり": "があります", "あって": "あります", "で": "です"}
_OPENING = re.compile(
    r"(?:\s|(?:こんにちは|こんばんは|はじめまして|ちなみに|実は|あと|それと|そして|でも|はい"
    r"|いいえ|うん|えっと|あの)[、,]|ちなみに|実は)*+"
)
_REMEMBER = re.compile(
    r"(?:ということ|こと|って|と)?[をは]?、?(?:覚えて|おぼえて|忘れないで)(?:おいて|いて|て)?(?:ください|下さい|ね)?$"
)
_UNREAL = re.compile(r"もし|仮に|たとえば|例えば|だったら|としたら|ならば?、|翻訳|訳して")
_NOT_A_FACT = re.compile(
    r"(?:[？?]|(?:です|ます|ません|でしょう|の)か|かな|っけ|ください|下さい|教えて"
    r"|かも(?:しれ\w{2,3})?|らしい|そうです)$"
    r"|あなた|ありがと|お願い|すみません|質問|^(?:それ|これ|あれ)"
)
_CALL_ME = re.compile(
    r"(?:(?:私|僕|俺"
    r"|わたし)(?:のこと)?[はを]、?)?(?:これからは?、?)?「?([^、「」]{1,20}?)」?(?:と"
    r"|って)(?:呼んで|よんで|呼ばれ)"
)
_NAME = re.compile(r"(?:(?:私|僕|俺|わたし)は)?([^、]{1,20}?)と(?:申します|いいます|言います)$")
_SELF = re.compile(r"私|僕|俺|わたし|ぼく|うちの|自分")
_LASTING = re.compile(
    r"好き|好物|嫌い|きらい|苦手|得意|アレルギー|趣味|名前は|ニックネーム|あだ名|誕生日|出身"
    r"|生まれ|\d[歳才]|住んで|在住|引っ?越[しす]"
    r"|働いて|勤めて|勤務|転職|就職|退職|仕事は|職業は|飼って|習って|通って|勉強して"
    r"|をして(?:い|ま|る)|予定|つもり|[にへ]行(?:き|く|った)"
    r"|旅行|出張|食べ(?:ない|ません|られ|れな|ます)|飲(?:まない|みません|めな|めませ|みます)|やめ[たま]|辞め[たま]|結婚"
    r"|毎[日朝晩週月年]|ベジタリアン|ヴィーガン|ビーガン|[がも]い(?:ます|る)$|ハマって|はまって"
)


def japanese_facts(text: str) -> Iterator[Candidate]:
    for sentence in _SENTENCE.finditer(text):
        if len(sentence[0]) > _LONGEST or not JAPANESE.search(sentence[0]):
            continue
        start = sentence.start()
        for cut in [*_CUT.finditer(text, start, sentence.end()), None]:
            end = cut.start() if cut else sentence.end()
            start = _OPENING.match(text, start, end).end()  # type: ignore[union-attr]
            if _UNREAL.search(text, start, end):
                break
            if fact := _fact(text[start:end].rstrip(), (start, end)):
                yield fact
            start = cut.end() if cut else end


def _fact(said: str, span: tuple[int, int]) -> Candidate | None:
    if said.endswith(("？", "?")):
        return None
    if name := _CALL_ME.match(said):
        return Candidate(text=f"私のニックネームは{name[1]}です", confidence=0.9, importance=0.0, span=span)
    if name := _NAME.match(said):
        return Candidate(text=f"私の名前は{name[1]}です", confidence=0.9, importance=0.0, span=span)
    said, asked = _REMEMBER.subn("", said)
    lasting = _LASTING.search(said)
    if len(said) < 4 or _NOT_A_FACT.search(said) or not (asked or lasting or _SELF.match(said)):
        return None
    said = re.sub(r"(?<=[すだた])(?:よね|よ|ね)$", "", said)
    for ending, finite in _FINITE.items():
        if said.endswith(ending):
            said = said.removesuffix(ending) + finite
            break
    if not _SELF.search(said) and "は" not in said:
        said = f"私は{said}"
    sure = 1.0 if asked else 0.8 if lasting else 0.6
    return Candidate(text=said, confidence=sure, importance=0.9 if asked else 0.0, span=span)
