"""Repeats, changes and look-alikes, through `add`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jepa_memory import Memory
from tests.support.memories import texts
from tests.support.mistakes import with_known_mistakes

USERS = map(str, range(10**6))


@pytest.fixture(scope="module")
def memory():
    with Memory(":memory:", llm=None, checkpoint=None) as memory:
        yield memory


def outcome(memory, pair):
    first, second = memory.add_many(pair.split(" | "), user=next(USERS))
    return "repeat" if first.id == second.id else "change" if first.until else "distinct"


@pytest.mark.parametrize(
    "pair",
    with_known_mistakes(
        [
            "I love Thai food | i love thai food!",
            "I love Thai food | I really enjoy Thai food",
            "I'm allergic to peanuts | I have a peanut allergy",
            "I work as a nurse | I'm a nurse",
            "I have two kids | I've got 2 children",
            "I love jazz | I'm crazy about jazz",
            "I'm unemployed | I'm out of work",
            "I have a kayak | Quick reminder that I own a kayak",
            "I hate olives | I can't stand olives",
            "My dog is called Rex | My dog's name is Rex",
            "I now work at Birch | I work at Birch",
            "I don't smoke | I'm a non-smoker",
            "I play the drums | I'm a drummer",
            "I don't eat red meat | I avoid red meat",
            "I'm bad at maths | I'm not good at math",
            "I eat breakfast at seven | I have breakfast at 7",
            "I have two daughters | I'm the mother of two daughters",
            "寿司が好きです | 私は寿司が大好きです",
        ]
    ),
)
def test_repeats(memory, pair):
    assert outcome(memory, pair) == "repeat"


@pytest.mark.parametrize(
    "pair",
    with_known_mistakes(
        [
            "I work at Acme | I now work at Birch",
            "I work at Acme | I no longer work at Acme",
            "I work at Acme | I quit my job",
            "I love sushi | I hate sushi",
            "I'm on the Falcon project | I've been moved from the Falcon project to the Heron project",
            "I work at Norvik | I just joined Halden Labs",
            "User lives in Boston | User moved to Austin",
            "I eat pork | I don't eat pork",
            "I drink coffee every day | I've stopped drinking coffee",
            "i live in oslo | i live in rome",
            "My sister lives in Rome | My sister moved to Paris",
            "My favorite color is blue | My favourite colour is green",
            "My email is ana@example.com | My email is ana@example.org",
            "I have a student loan | I paid off my student loan",
            "I have a hamster | My hamster died",
            "My grandmother lives in Cork | My grandmother passed away",
            "My visa is pending | My visa was approved",
            "I work full-time | I work part-time",
            "I wear a size 12 | I wear a size 10",
            "My office is in Leeds | My office has moved to York",
            "I drive a Corolla | I sold the Corolla and drive a Kia now",
            "I'm on maternity leave | I'm back from maternity leave",
            "I don't have a car | I bought a car",
            "I have one cat | I have two cats",
            "I prefer tea to coffee | I prefer coffee to tea",
            "I use Vim | I switched from Vim to Helix",
            "I use Vim | I use Emacs now",
            "I live in Leeds | i moved to york",
            "My name is Ana | My name is Anna",
            "My boss is Rita | My boss is Paul now",
            "My son is 4 | My son turned 5",
            "I'm going to Rome in June | My trip to Rome is cancelled",
            "I'm allergic to eggs | I'm not allergic to eggs anymore",
            "I'm going to Tokyo in June | I'm not going to Tokyo anymore",
            "私は東京に住んでいます | 私は大阪に引っ越しました",
            "私は寿司が好きです | 私は寿司が嫌いになりました",
            "好きな食べ物は寿司です | 好きな食べ物はカレーです",
        ]
    ),
)
def test_changes(memory, pair):
    assert outcome(memory, pair) == "change"


@pytest.mark.parametrize(
    "pair",
    with_known_mistakes(
        [
            "I'm allergic to peanuts | I'm allergic to shellfish",
            "I'm allergic to peanut oil | I'm allergic to peanuts",
            "I'm allergic to nuts and eggs | I'm not allergic to eggs",
            "I'm allergic to dogs | I don't have a dog",
            "I live in Oslo | My sister lives in Rome",
            "I live in Oslo | I live in Norway",
            "I live in Oslo | I live in a small flat",
            "I live in Oslo | I lived in Rome",
            "I live in Oslo | I'm moving to Rome",
            "I live in Oslo and love jazz | I love jazz piano",
            "I work at Acme | I also work at Birch",
            "I live in Porto | We moved to Jira",
            "I work at Acme | I work at night",
            "I work at Acme | I started at 9 today",
            "I live in Leeds | I live in sweatpants",
            "I live in Leeds | I live to eat",
            "I live in Leeds | I moved from Windows to Linux",
            "I live in Leeds | I live in Spain in the summer",
            "My friend lives in Berlin | My friend lives in Lisbon",
            "My son is 4 | My son is 7",
            "My name is Ana | My name is spelled wrong on the form",
            "I go by Sam | I go by train",
            "I'm a nurse | I'm a terrible chef",
            "I'm a nurse | I'm a yoga teacher on weekends",
            "I'm married | I'm separated from my luggage",
            "My favourite band is Muse | My favourite band is playing in Leeds",
            "My manager is kind | My manager is tall",
            "My email is ana@example.com | My email is broken",
            "My exam is on Monday | My exam is on Roman history",
            "I take insulin | I take statins now",
            "I use Python | I use Docker now",
            "I have a phone | My phone died",
            "I go to the gym | I left the gym",
            "I own a bakery | I work at a bakery",
            "I have a dog | I avoid dogs",
            "I sing | I don't sing well",
            "I rent a flat | I rent out a flat",
            "My left knee hurts | My right knee hurts",
            "I like chocolate | I like dark chocolate",
            "I have a dog | I have a dog called Rex",
            "I drink tea | I quit drinking",
            "I owe Ana 50 | Ana owes me 50",
            "I was a nurse | I'm a nurse",
            "I own item 17 | I own item 18",
            "Room number 0 is free | Room number 10 is free",
            "I own stamp number 17 | I own stamp number 19",
            "I live in Oslo | I'm off to Oslo",
            "I wear glasses | I lost my glasses",
            "I have a dog | I left my dog for the weekend",
            "My dad loved fishing | My dad died",
            "My shop opens at nine | My shop closes at nine",
            "I'm left-handed | I left my hand cream at home",
            "I love C | I love C++",
            "私は卵アレルギーです | 私はそばアレルギーです",
            "私は東京に住んでいます | 姉は大阪に住んでいます",
            "Я люблю чай | Я не люблю чай",
            "मुझे दिल पसंद है | मुझे दाल पसंद है",
            "ฉันชอบกินปู | ฉันชอบกินปี",
        ]
    ),
)
def test_look_alikes_both_stay(memory, pair):
    assert outcome(memory, pair) == "distinct"


@pytest.mark.parametrize(
    "pair",
    [
        "I take vitamin D | I take vitamin A",
        "My blood type is A+ | My blood type is A-",
        "My freezer is at -18 degrees | My freezer is at 18 degrees",
    ],
)
def test_a_letter_or_a_sign_makes_another_fact(memory, pair):
    assert outcome(memory, pair) != "repeat"


def test_moving_away_and_back(memory):
    moves = ["I live in Oslo", "I moved to Rome", "I moved back to Oslo"]
    *_, last = memory.add_many(["I love jazz", "My sister lives in Rome", *moves], user="mover")
    assert texts(memory.list(user="mover")) == ["I love jazz", "My sister lives in Rome", moves[-1]]
    assert texts(memory.history(last.id, user="mover")) == moves


@pytest.mark.parametrize(("year", "supersedes"), [(1998, False), (2023, True)])
def test_a_move_long_ago_leaves_the_present_home(memory, year, supersedes):
    home = memory.add("I live in Leeds", user=(user := next(USERS)), at="2023-05-07")
    memory.add(f"I moved to London in {year}", user=user, at="2023-12-01")
    assert (memory.get(home.id, user=user).until is not None) == supersedes


PIECES = (
    "I|I'm|My|is|have|not|now|to|and|live in|stopped|switched from|favourite|sister|two|7|cats|A|ſix|.|私は|好き|ない"
)
TEXTS = st.lists(st.sampled_from(PIECES.split("|")) | st.text(max_size=2), max_size=6).map(" ".join)


@settings(deadline=None, max_examples=60, database=None)
@given(TEXTS.filter(str.strip), TEXTS.filter(str.strip))
def test_any_text_is_a_repeat_of_itself_whatever_else_is_stored(memory, other, text):
    _, first, again = memory.add_many([other, text, text], user=next(USERS))
    assert first.id == again.id
