import pytest

from jepa_memory.prompt import Layers, excerpt, pack
from jepa_memory.records import Hit, Record
from jepa_memory.text import secrets

NEEDLE = "ERROR the payment gateway of both cities refused the connection"


def log(lines, needle=NEEDLE, place=0.7, separator="\n"):
    rows = [f"INFO login {number} of the art department took {number % 900} ms" for number in range(lines)]
    rows.insert(int(place * lines), needle)
    return Hit(id="log", text=separator.join(rows), kind="message", role="user", score=1.0)


@pytest.mark.parametrize("separator", ["\n", " "])
@pytest.mark.parametrize("place", [0, 0.7, 1])
@pytest.mark.parametrize("query", ["Which gateways failed?", "city", "What did the log say of the payment?"])
def test_the_line_asked_for_is_shown_and_the_hit_stays_whole(query, place, separator):
    hit = log(2000, place=place, separator=separator)
    context = pack(Layers(recalled=[hit]), max_tokens=300, query=query)
    assert "cities refused the connection" in context.text and context.tokens <= 300
    assert context.hits == [hit]


def test_a_word_is_not_mistaken_for_a_longer_one():
    hit = log(2000, "The log signal came late")
    assert "signal came late" in pack(Layers(recalled=[hit]), max_tokens=300, query="log").text


def test_a_word_is_found_in_a_script_without_spaces():
    hit = Hit(id="log", text="雨が降る。" * 9000 + "週末は陶芸です。" + "風が吹く。" * 900, kind="message", score=1.0)
    assert "陶芸" in pack(Layers(recalled=[hit]), max_tokens=300, query="陶芸").text


@pytest.mark.parametrize("layer", ["recalled", "buffer"])
def test_ten_times_the_log_is_not_read_for_longer(monkeypatch, layer):
    read = []
    for module, name in (secrets, "secret_spans"), (excerpt, "sentences"):
        inner = getattr(module, name)
        monkeypatch.setattr(module, name, lambda text, inner=inner: read.append(len(text)) or inner(text))

    def characters(lines):
        read.clear()
        assert pack(Layers(**{layer: [log(lines)]}), max_tokens=800, query="gateway").tokens > 600
        return sum(read)

    assert characters(2000) < 1.5 * characters(200)


@pytest.mark.parametrize(
    "secret",
    [
        "my password is zyxberry-77",
        "-----BEGIN PRIVATE KEY-----\n" + "MIIEvQIBADANBg\n" * 400 + "zyxberry\n-----END PRIVATE KEY-----",
        "Bearer " + "aB3" * 900 + ".zyxberry.aB3",
    ],
    ids=["label", "private key", "long token"],
)
def test_a_secret_stays_hidden_though_its_start_is_not_shown(secret):
    text = pack(Layers(recalled=[log(2000, secret)]), max_tokens=800, query="zyxberry").text
    assert "INFO" in text and "zyxberry" not in text


@pytest.mark.parametrize("lines", [60, 2000])
def test_a_recalled_paste_that_is_still_in_the_buffer_shows_the_line_asked_for_once(lines):
    hit = log(lines)
    paste = Record(id=hit.id, text=hit.text, kind="message", role="user")
    context = pack(Layers(buffer=[paste], recalled=[hit]), max_tokens=400, query="Which gateway refused?")
    assert context.text.count(NEEDLE) == 1 and context.tokens <= 400 and context.hits == [hit]
    unasked = pack(Layers(buffer=[paste]), max_tokens=400, query="Which gateway refused?")
    assert "INFO login 0 " in unasked.text and NEEDLE not in unasked.text
