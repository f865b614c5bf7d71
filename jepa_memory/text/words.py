r"""Words in any script. `re`'s `\w` leaves out vowel signs, so it cuts दिल (heart) and दाल (lentils) alike."""

import regex

JAPANESE = r"\u3040-\u30ff\u3400-\u9fff"  # kana and ideographs


def word_pattern(without: str = "_") -> str:
    """Return a `regex.V1` pattern for a run of letters and digits with their marks, less the ranges in `without`."""
    return rf"[\p{{L}}\p{{N}}--[{without}]][\p{{L}}\p{{N}}\p{{Mn}}\p{{Mc}}--[\p{{VS}}{without}]]*"


_WORD = regex.compile(f"[{JAPANESE}]|{word_pattern(JAPANESE)}", regex.V1)


def words(text: str) -> list[str]:
    """List the words in lower case and without apostrophes; in Chinese and Japanese, each character."""
    return _WORD.findall(text.casefold().replace("'", "").replace("’", ""))
