r"""Words in any script. `\w` leaves out accents and vowel signs, so it cuts दिल (heart) and दाल (lentils) alike."""

import unicodedata

_MARKS = "".join(mark for mark in map(chr, range(0x300, 0x2000)) if unicodedata.category(mark).startswith("M"))


def word_pattern(without: str = "") -> str:
    """A pattern for a run of letters and digits with their marks. `without` holds ranges of letters to leave out."""
    letter = rf"[^\W_{without}]"
    return rf"{letter}+(?:[{_MARKS}]{letter}*)*"
