"""The days that a query names: "on 9 March, 2024", "in May", "last week"."""

import calendar
import re
from collections.abc import Iterator
from datetime import date, datetime

Period = tuple[int, int]  # its first and last day, as ordinals

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?"
)
_NAMED = re.compile(
    r"\b(?P<cue>(?:in|of|during|since|last|early|late|mid|before|after|from|between|and)[ -])?"
    rf"(?:(?P<before>\d\d?)(?:st|nd|rd|th)? ?(?:of )?)?(?P<month>{_MONTH})\b\.?"
    r"(?: (?P<after>\d\d?)(?:st|nd|rd|th)?\b)?(?:,? ?(?P<year>(?:19|20)\d\d)\b)?"
)
_NUMERIC = re.compile(r"(?:(?P<year>(?:19|20)\d\d)[-/年]|(?=\d\d?月))(?P<month>\d\d?)[-/月](?P<day>\d\d?)?")
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")
_DAYS_BACK = {
    "today": (0, 0),
    "this morning": (0, 0),
    "yesterday": (1, 1),
    "last night": (1, 1),
    "this week": (6, 0),
    "last week": (13, 3),
    "last month": (60, 14),
    "昨日": (1, 1),
    "先週": (13, 3),
    "先月": (60, 14),
}
_AGO = re.compile(r"\b(\d{1,3}|an?|one|two|three|four|five|six) (day|week|month)s? ago")
_NUMBERS = {"a": 1, "an": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6}
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30}


def periods(text: str, now: datetime | None, years: range) -> list[Period]:
    """A date without a year is looked for in each of `years`."""
    text = text.casefold()
    found = [period for named in _named(text) for period in _spans(*named, years)]
    if now is not None:
        found += [(now.toordinal() - first, now.toordinal() - last) for first, last in _relative(text)]
    whole_years = map(int, _YEAR.findall(text))
    return (found or [(date(y, 1, 1).toordinal(), date(y, 12, 31).toordinal()) for y in whole_years])[:32]


def _named(text: str) -> Iterator[tuple[int, int, int]]:
    """Year, month and day, with 0 for a part that is left out."""
    for found in _NAMED.finditer(text):
        day = found["before"] or found["after"]
        if day or found["year"] or found["cue"]:  # a bare "may" or "April" is as likely a verb or a name
            yield int(found["year"] or 0), _MONTHS.index(found["month"][:3]) + 1, int(day or 0)
    for found in _NUMERIC.finditer(text):
        yield int(found["year"] or 0), int(found["month"]), int(found["day"] or 0)


def _spans(year: int, month: int, day: int, years: range) -> Iterator[Period]:
    for each in [year] if year else years[-10:]:
        if 1 <= month <= 12 and day <= (length := calendar.monthrange(each, month)[1]):
            yield date(each, month, day or 1).toordinal(), date(each, month, day or length).toordinal()


def _relative(text: str) -> Iterator[tuple[int, int]]:
    yield from (days for phrase, days in _DAYS_BACK.items() if phrase in text)
    for count, unit in _AGO.findall(text):
        days, slack = (_NUMBERS.get(count) or int(count)) * _UNIT_DAYS[unit], _UNIT_DAYS[unit] // 2
        yield days + slack, days - slack
