from jepa_memory.prompt.citations import Citations


def test_a_reply_full_of_brackets_is_not_kept_and_read_again():
    citations, line, shown = Citations(), "rows[i] = [[1], [2]]; [[used: 4]] ", []
    for character in line * 200:
        shown.append(citations.feed(character))
        assert sum(len(value) for value in vars(citations).values()) < 50
    assert "".join(shown) + citations.finish() == ("rows[i] = [[1], [2]]; " * 200).strip()
    assert citations.numbers == [4]


def test_a_mark_straight_after_a_word_leaves_no_bracket():
    citations = Citations()
    assert "".join(citations.strip(list("Mango[[used: 2]], or figs"))) == "Mango, or figs"
    assert citations.numbers == [2]
