"""Which category a text belongs to: the one whose examples it resembles, under any encoder."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType

import numpy as np

from jepa_memory.encoders import Array, Encoder, unit
from jepa_memory.extraction.lexicon import JAPANESE, LONGEST_FACT

_EXAMPLES = {
    "personal": """My name is Ana|I'm 34 years old|I live in Leeds|I moved to Denver|I grew up in a village
        I work at a bank|I'm a teacher|I study law at university|My boss promoted me|My sister has two children
        I'm married|My best friend is called Tom|I have a dog|I take medicine for asthma|My knee hurts
        I'm allergic to pollen|My birthday is in June|I rent a small apartment|I speak Spanish|I'm saving money
        I'm shy and anxious|I work night shifts|I have a deadline on Friday|My salary barely covers the bills
        I was diagnosed with high blood pressure|My parents visit on Sundays|Our house has a small garden""",
    "food": """I love Thai food|I'm allergic to peanuts|I'm vegetarian|I don't eat pork|I drink black coffee
        I cook dinner at home|I bake bread|I hate mushrooms and olives|My favourite dish is ramen
        I like red wine|Dairy upsets my stomach|I love chocolate and fruit|Suggest a snack or a restaurant
        I like fish and spicy curry""",
    "travel": """I'm going to Tokyo|I'm visiting Italy next month|I prefer window seats on flights|I've been to Peru
        I booked a hotel|My passport expires soon|We go camping on vacation|I get seasick|I take the train
        I went to Paris last summer|Plan a weekend trip|I want to see Iceland""",
    "misc": """I play the guitar|I like jazz music|I read science fiction|I watch horror movies|I play video games
        I run every morning|I love football|I paint and knit|My favourite colour is green|My laptop runs Linux
        I code in Python|I prefer short answers|I like gardening and hiking|I drive an old car|I like rainy weather
        I collect stamps|I go to dance classes|I swim and ski|I avoid social media""",
}
CATEGORIES = tuple(_EXAMPLES)

# Telling words settle close calls, and carry Japanese under an encoder that knows only English.
_CUES = {
    "personal": r"\b(?:name|called|go by|liv(?:e|es|ing) in|mov(?:ed|ing) (?:back )?to|born"
    r"|grew up|work(?:s|ed|ing)? (?:at|as|for|in)"
    r"|job|years old|birthday|i'm from|pollen|penicillin|latex|dust)\b"
    r"|名前|呼んで|呼ばれ|申し|ニックネーム|あだ名|住|引っ?越|出身|生まれ|働|勤|仕事|職|会社|[歳才]|誕生日"
    r"|[妻夫母父姉妹兄弟娘]|息子|家族|結婚|[飼犬猫]|花粉|薬|医者|病院",
    "food": r"\b(?:foods?|eat(?:s|ing)?|ate|drinks?|cook(?:s|ing)?|cuisine|diet|meals?"
    r"|breakfast|lunch|dinner|snacks?|dish"
    r"|restaurants?|vegan|vegetarian|gluten|lactose|halal|kosher|allerg(?:y|ies|ic))\b"
    r"|[食飲肉魚卵乳酒茶麺鍋丼辛甘]|料理|寿司|すし|ラーメン|カレー|そば|蕎麦|うどん|コーヒー"
    r"|ビール|ワイン|野菜|果物|菓子|ケーキ|チョコ"
    r"|ピザ|パスタ|ナッツ|エビ|えび|小麦|納豆|焼き|天ぷら|餃子|ご飯|好物|アレルギー|ベジタリアン|ヴィーガン|ビーガン",
    "travel": r"\b(?:trips?|travel\w{0,4}|flights?|fly(?:ing)?|vacation|holiday|hotels?"
    r"|hostels?|passport|airports?|abroad"
    r"|cruise|(?:going|been|went|heading|off) to (?-i:[A-Z])\w{1,30}|visit(?:ing|ed)? (?-i:[A-Z])\w{1,30})\b"
    r"|旅|出張|観光|飛行機|新幹線|ホテル|空港|パスポート|海外|温泉|[にへ]行[きくっ]",
    "misc": r"趣味|音楽|映画|読書|ゲーム|アニメ|漫画|スポーツ|サッカー|野球|ピアノ|ギター|習っ|色",
}
_CUE_PATTERNS = [re.compile(_CUES[name], re.IGNORECASE) for name in CATEGORIES]
_CUE_WEIGHTS = np.array([0.3, 0.25, 0.25, 0.2], np.float32)
_PRIOR = np.array([0.03, -0.05, -0.08, 0.0], np.float32)  # the narrow categories need more evidence
_CUSTOM_FLOOR = 0.2  # resemblance below which a user's category is not even considered
_CUSTOM_LEAD = 0.1  # a user's category is narrower than ours, so it wins a close call


class Categorizer:
    def __init__(self, encoder: Encoder, categories: Mapping[str, Sequence[str]] = MappingProxyType({})) -> None:
        self._encoder = encoder
        self._examples = {name: [text.strip() for text in re.split(r"[|\n]", _EXAMPLES[name])] for name in CATEGORIES}
        for name, examples in categories.items():
            self._examples.setdefault(name, []).extend(examples)
        self.names = tuple(name for name, examples in self._examples.items() if examples)

    @cached_property
    def _space(self) -> tuple[Array, list[Array]]:
        """The examples' mean, and each category's examples around it: centring makes encoders comparable."""
        groups = [self._encoder.documents(self._examples[name]) for name in self.names]
        mean = np.concatenate(groups[: len(CATEGORIES)]).mean(axis=0)
        return mean, [unit(group - mean) for group in groups]

    def predict(self, texts: Sequence[str], vectors: Array) -> list[str]:
        if not len(texts):
            return []
        mean, groups = self._space
        centred = unit(vectors - mean)  # [N, D]
        nearest = np.stack([(centred @ group.T).max(axis=1) for group in groups], axis=1)  # [N, C]
        typical = centred @ unit(np.stack([group.mean(axis=0) for group in groups])).T  # [N, C]
        built_in, custom = np.split((nearest + typical) / 2, [len(CATEGORIES)], axis=1)

        heads = [text[:LONGEST_FACT] for text in texts]
        cues = np.array([[bool(cue.search(head)) for cue in _CUE_PATTERNS] for head in heads]) * _CUE_WEIGHTS
        trust = np.array([[0.2 if JAPANESE.search(head) else 1.0] for head in heads])
        choice = ((built_in + _PRIOR) * trust + cues).argmax(axis=1)
        if custom.size:
            wins = custom.max(axis=1) > np.maximum(built_in.max(axis=1) - _CUSTOM_LEAD, _CUSTOM_FLOOR)
            choice = np.where(wins, len(CATEGORIES) + custom.argmax(axis=1), choice)
        return [self.names[index] for index in choice]
