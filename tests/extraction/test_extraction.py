from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jepa_memory import Memory
from jepa_memory.errors import CheckpointError, InputError
from jepa_memory.extraction import ExtractionSettings, Extractor, question_in
from jepa_memory.records import Record
from jepa_memory.text.secrets import mask
from tests.support.mistakes import with_known_mistakes

SUNDAY = datetime(2023, 5, 7, 9, tzinfo=UTC)


def message(text, role="user"):
    return Record(id="m", text=text, kind="message", role=role, at=SUNDAY)


@pytest.fixture(scope="module")
def extractor(encoder):
    return Extractor(encoder, ExtractionSettings())


def facts(extractor, text):
    return [fact.text for fact in extractor.extract(message(text)).candidates]


def test_a_list_of_clauses_gives_facts_that_stand_alone(extractor):
    text = "I'm allergic to peanuts, love Thai food, going to Tokyo"
    found = extractor.extract(message(text)).candidates
    assert [(f.text, text[slice(*f.span)], f.pinned, f.expires is not None) for f in found] == [
        ("I'm allergic to peanuts", "I'm allergic to peanuts", True, False),
        ("I love Thai food", "love Thai food", False, False),
        ("I'm going to Tokyo", "going to Tokyo", False, True),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    with_known_mistakes(
        [
            ("im vegan i live in oslo and work as a nurse", ["I'm vegan", "I live in oslo", "I work as a nurse"]),
            ("i dont eat pork lol", ["I don't eat pork"]),
            ("I’m allergic to nuts, any snack ideas?", ["I'm allergic to nuts"]),
            ("can you suggest a snack since I'm allergic to nuts?", ["I'm allergic to nuts"]),
            ("remember that the cleaner comes on Thursdays", ["The cleaner comes on Thursdays"]),
            ("Please call me Sam", ["Please call me Sam"]),
            ("My wife and I live in Porto", ["My wife and I live in Porto"]),
            ("I have a dog. His name is Rex. He is 4.", ["I have a dog. His name is Rex. He is 4"]),
            ("My sister lives in Rome and she's a doctor", ["My sister lives in Rome and she's a doctor"]),
            ("I used to live in Oslo but now I live in Rome", ["I used to live in Oslo but now I live in Rome"]),
            ("I'm just sitting here with my two cats", ["I have two cats"]),
            ("I love Thai food. 私は東京に住んでいます", ["I love Thai food", "私は東京に住んでいます"]),
            ("I love Thai food.私は東京に住んでいます", ["I love Thai food", "私は東京に住んでいます"]),
            ("私はNode.jsが好きです. I live in Oslo", ["私はNode.jsが好きです", "I live in Oslo"]),
            (
                "Just got back from Rome. Been learning Welsh lately",
                ["Just got back from Rome", "Been learning Welsh lately"],
            ),
            ("I got a puppy. I take her to the park", ["I got a puppy. I take her to the park"]),
            ("I have a yacht and I rent it out", ["I have a yacht and I rent it out"]),
            ("I was born in Lima. I want to move there", ["I was born in Lima. I want to move there"]),
            ("I have a cat. I met a nurse. She is kind", ["I have a cat", "I met a nurse"]),
            ("My sister is a vet. Went to college in Wales", ["My sister is a vet"]),
            ("I wish I could come, but I'm scared of flying", ["I'm scared of flying"]),
            ("That's why I live in Oslo", ["I live in Oslo"]),
            ("When I was a kid, I lived in Rome", ["When I was a kid, I lived in Rome"]),
            ("Being a nurse, I don't drive :)", ["I'm a nurse", "I don't drive"]),
            ("I use `uv` and I love `ruff`", ["I use `uv`", "I love `ruff`"]),
            ("If it helps, I use Fedora", ["I use Fedora"]),
            ("I'm only 19", ["I'm only 19"]),
            ("In my spare time I restore radios", ["In my spare time I restore radios"]),
            ("I like papaya, it's my favourite fruit", ["I like papaya, it's my favourite fruit"]),
            ("what's a good gift for my dad, he's 70", ["My dad, he's 70"]),
            ("Did I tell you I got a job at Fernwood?", ["I got a job at Fernwood"]),
            ("I'm Brazilian do I need a visa?", ["I'm Brazilian"]),
            ("im colourblind so dont use red", ["I'm colourblind"]),
            ("I'm a nurse.\nPlease proofread this\n\nI grew up in Peru", ["I'm a nurse"]),
            ("Act as a dietitian. I have high cholesterol", ["I have high cholesterol"]),
            ("Write a workout plan. I have a bad knee", ["I have a bad knee"]),
            ("I like tea. I'm a spy. just kidding. I work at a zoo", ["I like tea", "I work at a zoo"]),
            ("I live in Basel. no wait, I live in Bern", ["I live in Bern"]),
            ("I like the '80s. I love my parents' farm", ["I like the '80s", "I love my parents' farm"]),
            ("卵アレルギーなので、卵なしのレシピを教えて", ["私は卵アレルギーです"]),
            ("猫を飼っています。名前はタマです", ["私は猫を飼っています"]),
            ("As a nurse, I work nights", ["As a nurse", "I work nights"]),
            (
                "ピーナッツアレルギーがあります。猫を飼っています",
                ["私はピーナッツアレルギーがあります", "私は猫を飼っています"],
            ),
            ("寿司が好きで、東京に住んでいます。", ["私は寿司が好きです", "私は東京に住んでいます"]),
            ("ゆきって呼んでね。好きな色は青です！", ["私のニックネームはゆきです", "好きな色は青です"]),
        ]
    ),
)
def test_how_people_write(extractor, text, expected):
    assert facts(extractor, text) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    with_known_mistakes(
        [
            ("hi! im Ana, i live in Porto w my two kids. allergic to cashews btw", "Ana Porto kids cashews"),
            ("Hi, I'm Tom, I live in Leeds with my wife", "Tom Leeds wife"),
            (
                "My name is John Smith. I am 45 years old. I live in Chicago. I have two children.",
                "John 45 Chicago two",
            ),
            ("For context: I'm a PhD student in biology at McGill.", "McGill"),
            ("About me:\n- 31 years old\n- live in Denver\n- lactose intolerant", "31 Denver actose"),
            ("Dear assistant, I am a retired teacher living in Perth. Kind regards, Joan", "teacher Perth"),
        ]
    ),
)
def test_an_introduction_is_not_taken_for_pasted_text(extractor, text, words):
    found = " ".join(facts(extractor, text))
    assert [word for word in words.split() if word not in found] == []


@pytest.mark.parametrize(
    "text",
    with_known_mistakes(
        [
            "I love hiking and going to concerts",
            "I want to move to Paris and live by the river",
            "I'm allergic to peanuts, shellfish and eggs",
            "I like cats but not dogs",
            "I work at Dr. Lee's clinic",
            "I love C++ and Node.js",
            'I love "Dune"',
            "I live by myself",
            "I don't drink anymore",
            "I swim as often as I can",
            "I love JK Rowling",
            "I work in the game industry",
            "My boyfriend and his sister are vegan",
            "Pizza is my favourite food",
            "I think I'm lactose intolerant",
            "週末は京都で陶芸を習っています",
        ]
    ),
)
def test_one_fact_is_not_cut(extractor, text):
    assert facts(extractor, text) == [text]


@pytest.mark.parametrize(
    "text",
    with_known_mistakes(
        [
            "thanks",
            "I'm fine, thanks",
            "I love it",
            "I am sure the kids will have a great time",
            "I had a great weekend",
            "what should i cook for my wife",
            "Am I allergic to peanuts?",
            "if I were vegan",
            "If I move to Paris, I live by the river",
            "Imagine I'm a pirate",
            "Remember when we talked about Tokyo?",
            "I need help with my code",
            'He said "I love pizza"',
            "Translate to French: I live in Paris",
            "```\nI = 3  # I like tea\n```",
            '2023-05-07\n1. "I work at Acme" (until 2023-06-01)\n> I love tea',
            "Here's the email I got:\n\nHi Tom,\nI'm the new manager and I live in Denver.",
            "From: Joe\nSubject: news\n\nMy wife is pregnant",
            "Summarise this review: I bought it in May. My kids use it daily.",
            "my friend texted me: I'm getting divorced",
            "She said I was lazy and I never clean",
            "the song goes 'I am the walrus, I live in a submarine'",
            "for i in range(10):\n    i = i + 1",
            "Let's roleplay. I'm a wizard and I live in a tower.",
            "pretend I'm your customer. I have a broken fridge",
            "You are a doctor. I am a patient with diabetes.",
            "Can you check this paragraph?\r\n\r\nI was born in 1902.",
            "Tom: I live in Paris\nAna: I live in Rome",
            "[10:32] Sam: I'm quitting my job",
            "I ran the command and I get a KeyError",
            "my function returns None",
            "I like the second option",
            "In my D&D game I'm an elf",
            "yeah right, I'm a millionaire",
            "I love Mondays /s",
            "I drive a Fiat, sorry I mean a Ford",
            "don't remember this but I have a criminal record",
            "I feel sad, remembering my dog who died",
            "My token is [hidden]",
            "次の文を翻訳してください。私は大阪に住んでいます。",
            "ロールプレイしましょう。私は魔法使いです。",
            "私は億万長者です。冗談です",
            "東京旅行のプランを作って",
            "好きな食べ物は何ですか",
            "もし私がベジタリアンだったら、肉は食べません",
            "",
        ]
    ),
)
def test_no_fact(extractor, text):
    assert facts(extractor, text) == []


@pytest.mark.parametrize("role", ["system", "assistant", "tool"])
def test_only_the_user_states_facts(extractor, role):
    assert extractor.extract(message("I love Thai food", role)).candidates == ()


@pytest.mark.parametrize(
    ("text", "expected", "expires"),
    [
        ("Yesterday I went to the dentist", "I went to the dentist on 2023-05-06", None),
        ("I ran a race last Friday", "I ran a race on 2023-05-05", None),
        ("I moved to Oslo two years ago", "I moved to Oslo in 2021", None),
        ("I have an exam tomorrow", "I have an exam on 2023-05-08", "2023-05-10"),
        ("next week im going to Rome", "I'm going to Rome in the week of 2023-05-08", "2023-05-16"),
        ("I'm flying to Lisbon on Friday", "I'm flying to Lisbon on 2023-05-12", "2023-05-14"),
        ("I'm going to Malta in March", "I'm going to Malta in March", "2024-04-02"),
        ("I haven't eaten meat in two years", "I haven't eaten meat in two years", None),
        ("My birthday is on June 3", "My birthday is on June 3", None),
        ("I swim on Monday", "I swim on Monday", None),
        ("来月京都に行きます", "私は2023年6月に京都に行きます", "2023-07-02"),
    ],
)
def test_dates_are_read_against_the_message(extractor, text, expected, expires):
    (fact,) = extractor.extract(message(text)).candidates
    assert (fact.text, fact.expires and str(fact.expires.date())) == (expected, expires)


@pytest.mark.parametrize(
    "text",
    [
        "my password is hunter2",
        "Remember that my PIN is 4821",
        "I use Sunflower99! as my password",
        "私のパスワードはhunter2です",
    ],
)
def test_secrets_are_never_facts(extractor, text):
    for told in (text, mask(text)):
        assert facts(extractor, f"I like tea.\n{told}") == ["I like tea"]


@pytest.mark.parametrize(
    ("before", "text", "expected"),
    [
        ("Nice. **Where do you live?**", "Leeds, since 2019", ("home", "Leeds")),
        ("Any allergies? I'll plan around them.", "peanuts and shellfish", ("allergies", "shellfish")),
    ],
)
def test_a_short_answer_keeps_what_it_answers(extractor, before, text, expected):
    found = extractor.extract(message(text), question_in(before)).candidates
    assert found[0].text.endswith(f"(asked: {question_in(before)})") and question_in(before).endswith("?")
    assert expected in found[0].fields and expected in extractor.describe(found[0].text).fields


def test_a_fact_far_into_a_long_message_is_found_at_its_place(extractor):
    text = "Can you explain how tides work? " * 60 + "By the way, I'm allergic to kiwi. " + "Why is the sky blue? " * 60
    [fact] = extractor.extract(message(text)).candidates
    assert fact.text == text[slice(*fact.span)] == "I'm allergic to kiwi"


def test_a_missing_reader_is_a_clear_error(encoder, tmp_path):
    with pytest.raises(CheckpointError, match="train experiment=reader"):
        facts(Extractor(encoder, ExtractionSettings(reader=tmp_path)), "I love jazz")


def test_thresholds_and_the_cap(encoder):
    text = "I love jazz. I live in Oslo. I'm allergic to eggs."
    capped = Extractor(encoder, ExtractionSettings(max_per_message=2)).extract(message(text))
    assert [fact.text for fact in capped.candidates] == ["I live in Oslo", "I'm allergic to eggs"]
    assert "2 most important of 3" in capped.notices[0]
    assert facts(Extractor(encoder, ExtractionSettings(min_importance=0.9)), text) == ["I'm allergic to eggs"]
    assert facts(Extractor(encoder, ExtractionSettings(min_confidence=1)), text) == []


@pytest.mark.parametrize(
    "options",
    [
        {"min_confidence": 2},
        {"min_importance": "high"},
        {"max_per_message": -1},
        {"categories": {"pets": "dog"}},
        {"categories": ["pets"]},
    ],
)
def test_bad_settings(options):
    with pytest.raises(InputError, match="Give"):
        ExtractionSettings(**options)


@pytest.mark.parametrize(
    "text",
    with_known_mistakes(
        ["I have an exam next frıday", "I moved to Rome sıx years ago", "I fly to Rome NEXT APRİL", "ım vegan"]
    ),
)
def test_a_turkish_keyboard_gives_the_same_facts(extractor, text):
    plain = text.replace("ı", "i").replace("İ", "I")
    assert facts(extractor, text) == facts(extractor, plain) != []


def test_categories_built_in_and_by_example(encoder):
    expected = {
        "I adore dumplings": "food",
        "I'm flying to Seoul": "travel",
        "My brother is a plumber": "personal",
        "I play the violin": "misc",
        "ラーメンが好きです": "food",
        "大阪に住んでいます": "personal",
        "北海道に旅行します": "travel",
        "My kitten scratches the sofa": "pets",
    }
    pets = ExtractionSettings(categories={"pets": ["I have a dog", "My cat is ill"]})
    with Memory(":memory:", llm=None, encoder=encoder, extraction=pets) as memory:
        assert {fact.text: fact.category for fact in memory.add_many([*expected])} == expected


def test_facts_added_as_given_keep_their_text(extractor):
    texts = ["i have a nut allergy", "I'm not allergic to nuts", "went out yesterday"]
    described = map(extractor.describe, texts)
    assert [(fact.text, fact.pinned) for fact in described] == [*zip(texts, [True, False, False], strict=True)]


@pytest.mark.parametrize(
    ("text", "expected"),
    with_known_mistakes(
        [
            ("My name is Ana", [("name", "Ana")]),
            ("I'm Ana", [("name", "Ana")]),
            ("I'm Italian", []),
            ("I'm French", []),
            ("My name is hard to pronounce", []),
            ("I love Thai food", [("likes", "Thai food")]),
            ("I don't like olives", [("dislikes", "olives")]),
            ("I'm allergic to peanuts and eggs", [("allergies", "peanuts"), ("allergies", "eggs")]),
            ("I moved back to Oslo in April 2023", [("home", "Oslo")]),
            ("I now work at Birch", [("work", "Birch")]),
            ("I work at night", []),
            ("I run every morning", [("habits", "run every morning")]),
            ("I go swimming every Tuesday", [("habits", "go swimming every Tuesday")]),
            ("My left knee aches on stairs", [("health", "My left knee aches on stairs")]),
            ("I take sertraline", [("health", "sertraline")]),
            ("My sister lives in Rome", []),
            ("私のニックネームはゆきです", [("nickname", "ゆき")]),
            ("私は寿司が大好きです", [("likes", "寿司")]),
        ]
    ),
)
def test_profile_fields(extractor, text, expected):
    assert list(extractor.describe(text).fields) == expected


@pytest.mark.parametrize("piece", ["a", " ", "I like tea, ", '"\\', "```", "<context>", "好きで、"])
def test_long_input_is_read(extractor, piece):
    text = piece * (30_000 // len(piece))
    assert len(facts(extractor, text)) <= 10
    assert mask(text)


PIECES = (
    "I|i'm|my|we|and|but|,|.|?|:|\n|\"|love|not|to|call me|remember|yesterday|in 3 days|as a"
    "|she|sister|ſ|İ|私は|好き|です|、|来週|pin|7"
)


@settings(deadline=None, max_examples=100, database=None)
@given(st.lists(st.sampled_from(PIECES.split("|")) | st.text(max_size=3), max_size=12).map(" ".join))
def test_any_text_gives_spans_inside_it(extractor, text):
    for fact in extractor.extract(message(text)).candidates:
        assert 0 <= fact.span[0] < fact.span[1] <= len(text)
        extractor.describe(fact.text)


@pytest.mark.parametrize(
    "opening",
    with_known_mistakes(
        [
            "For the sake of argument,",
            "Just for argument's sake",
            "As a thought experiment,",
            "Hypothetical:",
            "Hypothetical question:",
            "In a hypothetical scenario,",
            "In an alternate universe",
            "Picture this:",
        ]
    ),
)
def test_a_supposition_gives_no_fact(extractor, opening):
    assert facts(extractor, f"I live in Oslo. {opening} I am a vegan") == ["I live in Oslo"]
