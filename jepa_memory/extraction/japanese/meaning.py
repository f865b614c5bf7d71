"""What a Japanese fact says, and what it does to an older one."""

import re
import unicodedata
from itertools import groupby, permutations, product
from typing import Literal, NamedTuple

from jepa_memory.extraction.candidates import Candidate

_LONGEST = 400  # patterns read no more characters than this, which bounds their backtracking
_KIN = "[妻夫母父姉妹兄弟娘]|息子|両親|家族|子供|祖[父母]|彼[女氏]"
PEOPLE = f"{_KIN}|友[達人]|同僚|上司|彼"
_LEAD = re.compile(r"(?:今は|現在は?|最近|(?:私|僕|俺|わたし)[はの]|うちの|、|\d+年[^に]{0,12}に)*+")
_PREDICATE = r"い[まる]|\d+人|大?好き(?!な)|大?嫌い|苦手"  # in "姉がいます" and "猫は苦手" the subject is the writer
_OWNER = rf"({PEOPLE}|[^\Wはがの]{{1,8}}さん|[犬猫](?=は|の名前))(?:[はがも]|の(?=[^はが]+は(?!苦手)))(?!{_PREDICATE})"
_IS = r"(?P<value>.+?)(?:です|だ|になりました|に変わりました)?$"
_SLOTS = {  # what a person has one of at a time
    "name": rf"名前は{_IS}",
    "nickname": rf"(?:ニックネーム|あだ名)は{_IS}",
    "age": r"(?P<value>\d+)[歳才](?:です|だ|になりました)?$",
    "home": r"(?:[^は]+から)?(?P<value>[^は]+?)[にへ](?:住んで(?:い?ます|い?る)|(?:引っ?越|移住)し(?:まし)?た)",
    "job employer": r"(?P<value>[^は]+?)(?:(?:で働いて|に勤めて)(?:い?ます|い?る)|に(?:転職|就職|入社)し(?:まし)?た)",
    "job": rf"(?:仕事|職業)は{_IS}",
    "like": rf"(?:一番)?好きな(?P<of>[^は]+)は(?:今は)?{_IS}",
}
_VALUES = {
    "allergy": r"([^は]+?)[のに]?アレルギー(?:です|だ|があ|持ち|$)",
    "dislike": r"([^は]+?)[がは](?:大?嫌い|苦手|好き(?:じゃ|では))",
    "like": r"(?:([^は]+?)[がも]大?好き|(?:一番)?(?:大?好物|趣味)は(.+?))(?:です|だ)?$",
    "diet": r"(ベジタリアン|ヴィーガン|ビーガン)",
    "habit": r"(毎[日朝晩週月].+)",
    "origin": r"(?:出身は(.+?)|([^は]+?)の?出身)(?:です|だ)?$",
}
_DENIED = re.compile(r"(?:アレルギー|嫌い|苦手|アン|ガン)(?:[はがで]{1,2}|じゃ)(?:な[いく]|ありません)|[や辞]め[たま]")
_SOON = r"明後?日|あさって|今[日夜週月年]|来[週月年]|[日間月年]後|\d[月年]"
_KINDS = {  # the first that fits
    "allergy": "アレルギー",
    "plan": rf"^(?!.*(?:毎|誕生日|た$)).*(?:予定|つもり|[にへ]行(?:きます|く)|(?:{_SOON}).*(?<![てで]い)ます$)",
    "nickname": "ニックネーム|あだ名",
    "name": "名前は",
    "health": "持病|喘息|糖尿|妊娠",
    "diet": "ベジタリアン|ーガン|食べ(?:ない|ません|ら?れ[なま])|飲(?:まない|みません|め[なま])",
    "dislike": "嫌い|きらい|苦手|好き(?:じゃ|では)",
    "like": "好き|好物|趣味|ハマって|はまって",
    "origin": "出身|(?<![年月日])[^年月日が]生まれ",
    "home": "住んで|在住|引っ?越",
    "job": "働いて|勤めて|勤務|仕事|職業|[転就退]職|(?:[師士員者]|エンジニア)(?:です|をして)",
    "age": r"\d[歳才]|誕生日|[年月日]生まれ",
    "habit": "毎[日朝晩週月年]|習って|通って",
    "pet": "飼って|[犬猫]",
    "family": f"{_KIN}|結婚",
    "event": "た$",
}
_CATEGORIES = {  # the first that fits
    "personal": "名前|呼んで|呼ばれ|申し|ニックネーム|あだ名|住|引っ?越|出身|生まれ|働|勤|仕事|職|会社|[歳才]|誕生日"
    "|[妻夫母父姉妹兄弟娘]|息子|家族|結婚|[飼犬猫]|花粉|薬|医者|病院",
    "food": "[食飲肉魚卵乳酒茶麺鍋丼辛甘]|料理|寿司|すし|ラーメン|カレー|そば|蕎麦|うどん|コーヒー|ビール|ワイン|野菜"
    "|果物|菓子|ケーキ|チョコ|ピザ|パスタ|ナッツ|エビ|えび|小麦|納豆|焼き|天ぷら|餃子|ご飯|好物|アレルギー"
    "|ベジタリアン|ヴィーガン|ビーガン",
    "travel": "旅|出張|観光|飛行機|新幹線|ホテル|空港|パスポート|海外|温泉|[にへ]行[きくっ]",
    "misc": "趣味|音楽|映画|読書|ゲーム|アニメ|漫画|スポーツ|サッカー|野球|ピアノ|ギター|習っ|色",
}
_PADDING = r"^(?:実は|やっぱり|今は|最近は?|もう|(?:私|僕|俺|わたし|ぼく)[はのも]|、)+|とても|すごく|本当に|もう|一番"
_DENIAL = r"(?:(?:では|じゃ|く)?(?:ありません|ない|なくな(?:りまし|っ)た)|ません|を?[や辞]め(?:まし)?た)(?:です)?$"
_ENDING = r"(?:[てで]い?(?:ます|る)?|です|ます|だ|なんです|があ(?:ります|る)|になりました|になった|(?<=べ)る)$"
_PARTICLE = r"(?<=[^\u3041-\u3096])[はがをにでともへの]|[はがをにでともへの](?=[^\u3041-\u3096])|[\W_]"
_CHANGED, _ADDED = "今は|もう|になりました|になった|に変", "も(?:大?好き|働|住)"


class _Claim(NamedTuple):
    words: list[str]  # content words, the verb last
    topic: set[str]
    negative: bool
    ended: bool
    past: bool


def describe(text: str) -> Candidate:
    """Give one fact its kind, category, values and owner."""
    owner, said = _subject(text)
    fallback = "pet" if owner in ("犬", "猫") else "family" if owner else "trait"
    kind = next((kind for kind, cue in _KINDS.items() if re.search(cue, said)), fallback)
    slots = [(name.split()[0], value) for name, _, value in _slots(said)]
    kind = slots[0][0] if slots and kind != "allergy" else kind
    values = [value for name, value in slots if name == kind]
    found = re.match(_VALUES[kind], said) if kind in _VALUES and not _DENIED.search(said) else None
    if found and not values:
        value = next(filter(None, found.groups()))
        values = re.split(r"、|(?<=[^ぁ-ゖ])[とや]|[とや](?=[^ぁ-ゖ])", value) if kind == "allergy" else [value]
    category = next((name for name, cue in _CATEGORIES.items() if re.search(cue, text[:_LONGEST])), "")
    return Candidate(text=text, kind=kind, category=category, values=tuple(filter(None, values)), other=bool(owner))


def relation(known: str, new: str) -> Literal["repeat", "change", "distinct"]:
    """Decide what a new fact does to a known one. In doubt, both stay."""
    if known.casefold().strip().rstrip(".!。") == new.casefold().strip().rstrip(".!。"):
        return "repeat"
    if max(len(known), len(new)) > _LONGEST:
        return "distinct"
    before, after = _claim(known), _claim(new)
    refills = _refills(known, new)
    if not refills and _same(before, after):
        return "repeat"
    # An allergy that shares its sentence with something else must outlive a change to that other thing.
    protected = "アレルギー" in known and "アレルギー" not in new and not _DENIED.search(known)
    return "change" if not protected and (refills or _contradicts(before, after, new)) else "distinct"


def _subject(text: str) -> tuple[str, str]:
    """Split a fact into whom it is about, which is empty for the writer, and what it says."""
    said = _LEAD.sub("", " ".join(text[:_LONGEST].split()).rstrip(".!。"), count=1)
    owner = re.match(_OWNER, said)
    return (owner[1], said[owner.end() :]) if owner else ("", said)


def _slots(said: str) -> list[tuple[str, str, str]]:
    """List each slot's name, scope and value. A town competes neither with its country nor with "a flat"."""
    slots = []
    for name, form in _SLOTS.items():
        if found := re.match(form, said):
            value, scope = re.split(r"[,(]", found["value"])[0], found.groupdict().get("of", "")
            if name in ("home", "job employer"):
                unnamed = re.search("マンション|アパート|一軒家|実家|会社$|病院$", value)
                scope = "region" if value in ("日本", "アメリカ") else "unnamed" if unnamed else ""
            slots.append((name, scope, value))
    return slots


def _claim(text: str) -> _Claim:
    said = unicodedata.normalize("NFKC", text).lower().strip().rstrip(".!。 ")
    said = re.sub(r"(?<=[すだたる])(?:よね|よ|ね)$", "", re.sub(_PADDING, "", said).replace("大好き", "好き"))
    said, dislikes = re.subn("大?嫌い|苦手", "好き", said)
    said, denials = re.subn(_DENIAL, "", said)
    said = re.sub(_ENDING, "", said)
    ended = bool(re.search("[や辞]め|なくな", text))
    words = list(filter(None, re.split(_PARTICLE, said)))
    return _Claim(words, set(words), (dislikes + denials) % 2 == 1, ended, said.endswith("た"))


def _refills(known: str, new: str) -> bool:
    """Whether the new fact gives another value to a slot that the known one fills."""
    (owner, before), (new_owner, after) = _subject(known), _subject(new)
    announced = re.search(f"{_CHANGED}|引っ?越|転職", new)
    if owner != new_owner or (owner and not announced) or re.search(_ADDED, new):  # a friend may be another friend
        return False
    for (name, scope, value), (new_name, new_scope, new_value) in product(_slots(before), _slots(after)):
        crosses = announced and name != "like" and "unnamed" not in (scope, new_scope)
        was, now = _claim(value).topic, _claim(new_value).topic
        if name == new_name and (crosses or _claim(scope).topic == _claim(new_scope).topic) and was - now and now - was:
            return True
    return False


def _same(old: _Claim, new: _Claim) -> bool:
    if (old.negative, old.past) != (new.negative, new.past) or (new.ended and not old.ended) or not old.words:
        return False
    gone, come = old.topic - new.topic, new.topic - old.topic
    if not gone and not come:  # unless two words have changed places across a third
        moved = [index for index, (a, b) in enumerate(zip(old.words, new.words, strict=False)) if a != b]
        return not (len(moved) == 2 and len(old.words) > 3 and moved[1] - moved[0] > 1)
    whole, parts = sorted((gone, come), key=len)  # "卵のアレルギー" is "卵アレルギー"
    return len(parts) == 2 and any(whole == {a + b} for a, b in permutations(parts) if (a + b).isalpha())


def _contradicts(old: _Claim, new: _Claim, text: str) -> bool:
    if old.past or new.past or not old.words or not new.words:
        return False
    same_verb = old.words[-1] == new.words[-1]
    if old.negative != new.negative:  # a general denial covers its cases
        denial, claim = (old, new) if old.negative else (new, old)
        covers = same_verb and denial.topic <= claim.topic and (denial.ended or len(denial.topic) > 1)
        return covers or denial.topic == claim.topic
    if old.negative or not same_verb or re.search(_ADDED, text) or not re.search(_CHANGED, text):
        return False
    shared = old.topic & new.topic  # the same sentence with another number
    before, after = ([key for key, _ in groupby(w if w in shared else "" for w in side.words)] for side in (old, new))
    return before == after and "" in before and all(word[0].isdigit() for word in old.topic ^ new.topic)
