import pytest

from jepa_memory.extraction.japanese import describe, facts, is_japanese, relation


@pytest.mark.parametrize("text", ["寿司が好き", "東京在住", "The Beatlesが好きです", "私はVisual Studio Codeを使う"])
def test_japanese_may_hold_english_names(text):
    assert is_japanese(text)


@pytest.mark.parametrize("text", ["", "I love tea", "I love 寿司", "寿司 is my favourite", "I love となりのトトロ"])
def test_a_borrowed_word_is_not_japanese(text):
    assert not is_japanese(text)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("I love Thai food. 私は東京に住んでいます", ["私は東京に住んでいます"]),
        ("I love Thai food.私は東京に住んでいます", ["私は東京に住んでいます"]),
        ("Thanks for the reply\n寿司が好きです", ["私は寿司が好きです"]),
        ("私はNode.jsが好きです. I live in Oslo", ["私はNode.jsが好きです"]),
        ("卵アレルギーなので、卵なしのレシピを教えて", ["私は卵アレルギーです"]),
        ("猫を飼っています。名前はタマです", ["私は猫を飼っています"]),
        (
            "ピーナッツアレルギーがあります。猫を飼っています",
            ["私はピーナッツアレルギーがあります", "私は猫を飼っています"],
        ),
        ("寿司が好きで、東京に住んでいます。", ["私は寿司が好きです", "私は東京に住んでいます"]),
        ("ゆきって呼んでね。好きな色は青です！", ["私のニックネームはゆきです", "好きな色は青です"]),
        ("週末は京都で陶芸を習っています", ["週末は京都で陶芸を習っています"]),
        ("来月京都に行きます", ["私は来月京都に行きます"]),
        ("田中と申します", ["私の名前は田中です"]),
        ("「ワンピース」が好きです", ["私は「ワンピース」が好きです"]),
        ("次の文を翻訳してください。私は大阪に住んでいます。", []),
        ("Translate this: 私は東京に住んでいます", []),
        ("ロールプレイしましょう。私は魔法使いです。", []),
        ("私は億万長者です。冗談です", []),
        ("「私は医者です」と彼は言った", []),
        ("> 私は東京に住んでいます", []),
        ("東京旅行のプランを作って", []),
        ("好きな食べ物は何ですか", []),
        ("もし私がベジタリアンだったら、肉は食べません", []),
    ],
)
def test_facts_stand_alone(message, expected):
    assert [fact.text for fact in facts(message)] == expected


def test_only_a_request_to_remember_has_importance():
    found = facts("寿司が好きです。左利きだということを覚えてください")
    assert [(fact.kind, fact.importance, fact.span) for fact in found] == [("like", 0, (0, 7)), ("trait", 0.9, (8, 25))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("私の名前は健です", ("name", "personal", ("健",), False)),
        ("私のニックネームはゆきです", ("nickname", "personal", ("ゆき",), False)),
        ("私は30歳です", ("age", "personal", ("30",), False)),
        ("大阪に住んでいます", ("home", "personal", ("大阪",), False)),
        ("姉は大阪に住んでいます", ("home", "personal", ("大阪",), True)),
        ("私は北海道出身です", ("origin", "personal", ("北海道",), False)),
        ("私はトヨタで働いています", ("job", "personal", ("トヨタ",), False)),
        ("私は姉がいます", ("family", "personal", (), False)),
        ("私は猫を飼っています", ("pet", "personal", (), False)),
        ("私は卵、小麦のアレルギーがあります", ("allergy", "food", ("卵", "小麦"), False)),
        ("卵アレルギーがありません", ("allergy", "food", (), False)),
        ("妻が卵アレルギーです", ("allergy", "personal", ("卵",), True)),
        ("私は喘息があります", ("health", "", (), False)),
        ("私はベジタリアンです", ("diet", "food", ("ベジタリアン",), False)),
        ("私は寿司が大好きです", ("like", "food", ("寿司",), False)),
        ("ラーメンが好きです", ("like", "food", ("ラーメン",), False)),
        ("趣味は読書です", ("like", "misc", ("読書",), False)),
        ("私は納豆が嫌いです", ("dislike", "food", ("納豆",), False)),
        ("私は毎朝走ります", ("habit", "", ("毎朝走ります",), False)),
        ("私は来月京都に行きます", ("plan", "travel", (), False)),
        ("私は昨日京都に行きました", ("event", "travel", (), False)),
        ("北海道に旅行します", ("trait", "travel", (), False)),
    ],
)
def test_a_fact_is_described(text, expected):
    fact = describe(text)
    assert (fact.text, fact.kind, fact.category, fact.values, fact.other) == (text, *expected)


@pytest.mark.parametrize(
    ("known", "new", "expected"),
    [
        ("寿司が好きです", "私は寿司が大好きです", "repeat"),
        ("私は卵アレルギーです", "卵のアレルギーがあります", "repeat"),
        ("私は東京に住んでいます", "私は大阪に引っ越しました", "change"),
        ("私は寿司が好きです", "私は寿司が嫌いになりました", "change"),
        ("好きな食べ物は寿司です", "好きな食べ物はカレーです", "change"),
        ("トヨタで働いています", "Googleに転職しました", "change"),
        ("私は30歳です", "31歳になりました", "change"),
        ("私は卵アレルギーです", "卵アレルギーではありません", "change"),
        ("私は卵アレルギーです", "私はそばアレルギーです", "distinct"),
        ("私は東京に住んでいます", "姉は大阪に住んでいます", "distinct"),
        ("私は東京に住んでいます", "私は日本に住んでいます", "distinct"),
        ("好きな食べ物は寿司です", "好きな色は青です", "distinct"),
    ],
)
def test_relation(known, new, expected):
    assert relation(known, new) == expected


@pytest.mark.parametrize(
    "piece", ["好きで、", "「", '"\\', "```", "私は", "1", "あ", "冗談です", "来月", "a ", "猫が好き。"]
)
def test_long_input_comes_back(piece):
    text = piece * (100_000 // len(piece))
    assert all(len(fact.text) < 220 for fact in facts(text))
    assert describe(text).text == text
    assert relation(text, f"{text}猫") == "distinct"
    assert is_japanese(text) != text.isascii() or piece == "「"
