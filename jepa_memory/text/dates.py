"""The date grammar, English and Japanese: it finds periods, writes relative ones out, and dates a query."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from jepa_memory.records import Span
from jepa_memory.text.patterns import lower

_MONTHS = re.findall(r"\w+", "January February March April May June July August September October November December")
NUMBERS = re.findall(r"\w+", "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen")
NUMBERS += ["fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty"]
_COUNTS = {"a": 1, "an": 1, "the": 1, "a couple of": 2} | {word: value for value, word in enumerate(NUMBERS)}
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday", *"月火水木金土日"]
_DAYS = {"yesterday": -1, "last night": -1, "today": 0, "tonight": 0, "tomorrow": 1, "一昨日": -2, "おととい": -2}
_DAYS |= {"昨日": -1, "昨夜": -1, "今日": 0, "今夜": 0, "今朝": 0, "明後日": 2, "あさって": 2, "明日": 1}
_STEPS = {"last": -1, "this past": -1, "next": 1, "一昨": -2, "先": -1, "去": -1, "昨": -1, "来": 1, "再来": 2}
_UNITS = {"日": "day", "週末": "weekend", "週": "week", "週間": "week", "月": "month", "年": "year"}
_UNIT_DAYS = {"day": 1, "weekend": 2, "week": 7, "month": 30}
_LENGTH = {unit: relativedelta(days=days) for unit, days in _UNIT_DAYS.items()}
_LENGTH |= {"month": relativedelta(months=1), "year": relativedelta(years=1)}
_VAGUE = {("week", 0): (-6, 0), ("week", -1): (-13, -3), ("month", -1): (-60, -14)}  # as asked, in days from today

_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + "|sept"
_WEEKDAY, _NTH = "|".join(_WEEKDAYS[:7]), "(?:st|nd|rd|th)?"
_COUNT = rf"(?<!\d[.,/-])(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)}) (?P<by>day|week|month|year)s?"
_NO_RATE = "(?<!once )(?<!twice )(?<!times )(?<!hours )(?<!days )"  # "twice a week from tomorrow"
_DAY = "(?P<day>yesterday|last night|today|tonight|tomorrow|this (?:morning|afternoon|evening))"
_STEP = "(?P<step>last|this past|this coming|this|next)"
_PART = "(?:(?:(?<=day)|(?<=row)) (?P<part>morning|afternoon|evening|night))?"  # after "Friday" or "tomorrow"
_ENGLISH = (  # of two that start together, the first is read
    rf"{_NO_RATE}{_COUNT} (?P<side>from|after|before|ago) (?:{_DAY}|now(?! on)|(?:{_STEP} )?(?P<unit>{_WEEKDAY}))",
    rf"{_COUNT} (?P<side>ago)",
    rf"(?P<bare>in) (?!the){_COUNT}(?:'?s?'? time)?(?! (?:from|of)\b)",
    _DAY,
    rf"(?:(?:on )?(?P<weekday>{_WEEKDAY}) (?:of )?(?=\w+ week\b))?{_STEP} (?P<unit>weekend|week|month|year)(?! of\b)",
    rf"(?!(?-i:[Tt]his ma[yr])){_STEP} (?P<unit>{_WEEKDAY}|(?:{'|'.join(_MONTHS)})(?! \d))(?! of\b)",
    rf"(?P<bare>on |(?<=\bby )|(?<=\buntil ))(?P<unit>{_WEEKDAY})(?!,? (?:the \d|(?:\d\w* )?(?:{_MONTH})\b))",
)
_RELATIVE = (
    *(rf"(?i)\b(?<![/@#-]){form}{_PART}\b(?![/@]|\.\w)" for form in _ENGLISH),
    rf"(?P<day>{'|'.join(day for day in _DAYS if not day.isascii())})(?!香)",
    r"(?<![将以出本未過])(?P<step>再来|一昨|[先去昨今来])(?P<unit>週末|週|月(?!曜)|年)(?:(?<=週)の?(?P<weekday>[月火水木金土日])曜日?)?",
    r"(?<![\d月])(?P<count>\d{1,3})[かヶカ]?(?P<by>日|週間|月|年)(?P<side>前(?!後)|後)",
)
_NAMED = (
    rf"(?i)\b(?:(?P<before>\d\d?){_NTH}(?:(?: ?[-–] ?| to )(?P<before_end>\d\d?){_NTH})? ?(?:of )?)?"
    rf"(?P<month>{_MONTH})\b(?!['’]s)(?:\.? (?P<day>\d\d?){_NTH}\b"
    rf"(?:(?: ?[-–] ?| to )(?P<end>\d\d?){_NTH}\b(?!:| (?:{_MONTH})\b))?)?(?:\.?,? ?(?P<year>(?:19|20)\d\d)\b)?",
    r"(?:the (?P<unit>week|weekend) of )?(?<!\d)(?:(?P<year>(?:19|20)\d\d)[-/年]|(?=\d\d?月))"
    r"(?P<month>\d\d?)[-/月](?:(?P<day>\d\d?)日?(?:の(?P<japanese_unit>週末?))?)?",
    r"(?:\b|(?<=[^\x00-\x7f]))(?<!\d)(?P<year>(?:19|20)\d\d)(?:年|\b)",
)
_RECURRING = (
    rf"(?i)\b(?:(?:{_WEEKDAY}|weekday|weekend)s\b"
    rf"|(?:every|each) (?:\w+ )?(?:{_WEEKDAY}|{_MONTH}|(?:week)?day|morning|evening|night|week|weekend|month|year)s?\b)"
    r"|毎[日朝晩週月年]"
)
# These look at the few words before a match. A month alone may be a person or a verb, and so needs a cue.
_MONTH_CUE = r"(?i)\b(?:in|during|since|until|early|late|mid|between|(?:end|start|beginning|middle|week\w*) of)[ -]$"
_WEAK_CUE = r"(?i)\b(?:of|before|after|from|and|to|by) (?!apr|may|june?$|aug|jan$|mar$)\w+$"
_NOT_A_DATE = r"(?i)\b(?:(?-i:an?)|my|our|your|his|their|its|every|each|half|twenty|thirty|forty|fifty|hundred) $"
_HEDGE = r"(?i)\b(?:about|around|over|under|than|almost|nearly|least|roughly|like|or|to) $"
_CLAUSE_START = r"(?i)(?:^|[.!?:;,\n]|\b(?:and|but|so|because|that|think|hope|guess)) *$"
_PREPOSITION = r"(?i)\b(?:since|until|till|from|by|for|of|before|after|to|about|than|through|between(?: .+ and)?) $"


class Period(NamedTuple):
    """A run of days, and where a text names it."""

    span: Span
    first: date
    last: date
    unit: str  # day, weekend, week, month or year
    form: str  # dated (9 May 2023), yearless (9 May), relative (last week) or counted (two weeks ago)
    steps: int = 0  # units from today, for the last two forms
    part: str = ""  # of the day: "morning"


def find_periods(text: str, today: date, *, future: bool | None = None) -> list[Period]:
    """Find the periods that a text names, in order. `future` settles a bare "on Friday" or "in two weeks"."""
    matches = [found for source in _RELATIVE + _NAMED for found in re.finditer(source, text)]
    periods: list[Period] = []
    for found in sorted(matches, key=lambda found: found.start()):
        if periods and found.start() < periods[-1].span[1]:
            continue
        parts = {name: lower(value) for name, value in found.groupdict().items() if value is not None}
        before = text[max(found.start() - 40, 0) : found.start()]
        read = _named if found.re.pattern in _NAMED else _relative
        with suppress(ValueError, OverflowError):  # no such day
            periods += read(found, parts, before, today, future)
    return periods


def recurs(text: str) -> bool:
    """Whether a text names a date that comes round again: "on Fridays", "every other week"."""
    return bool(re.search(_RECURRING, text))


def write_out(text: str, today: date, *, future: bool | None = None) -> str:
    """Replace relative dates by calendar dates. One that the sentence could not take in that form stays as written."""
    for period in reversed(find_periods(text, today, future=future)):
        start, end = period.span
        spell = _in_japanese if text[end - 1] > "\u3000" else _in_english
        if period.form in ("relative", "counted"):
            spelt = spell(period, text[max(start - 40, 0) : start], text[end : end + 20]) or text[start:end]
            text = text[:start] + spelt + text[end:]
    return text


def query_days(text: str, now: datetime | None, years: range) -> list[tuple[int, int]]:
    """List the first and last day, as ordinals, of each period in a query. Vague periods are widened."""
    today = now.date() if now else date(2000, 1, 1)
    periods = [each for each in find_periods(text, today, future=False) if now or each.form in ("dated", "yearless")]
    if any(each.form == "yearless" for each in periods):  # it may be meant in any of the years
        periods = [each for each in periods if each.form != "yearless"]
        for year in years[-10:]:
            periods += [each for each in find_periods(text, date(year, 1, 1)) if each.form == "yearless"]
    narrow = [each for each in periods if (each.form, each.unit) != ("dated", "year")]
    days = []
    for period in (narrow or periods)[:32]:
        offsets = _VAGUE.get((period.unit, period.steps)) if period.form == "relative" else None
        if period.form == "counted" and period.unit in _UNIT_DAYS:
            length = _UNIT_DAYS[period.unit]
            offsets = period.steps * length - length // 2, period.steps * length + length // 2
        first, last = offsets or ((period.first - today).days, (period.last - today).days)
        days.append((today.toordinal() + first, today.toordinal() + last))
    return days


def _relative(
    found: re.Match[str], parts: dict[str, str], before: str, today: date, future: bool | None
) -> list[Period]:
    """Read a phrase that counts from today, unless it is a name, a habit or a duration."""
    inside_name = re.search(r"\w $", before) and re.match("[A-Z][a-z]", found[0]) and "weekday" not in parts
    opens_name = "day" in parts and found[0].istitle() and re.compile(" [A-Z][a-z]").match(found.string, found.end())
    in_capitals = re.search(r"[a-z].* [A-Z]{2,} $", before) and found[0].isupper()
    unsettled = "bare" in parts and (future is None or (parts["bare"] == "in" and not future))
    if inside_name or opens_name or in_capitals or unsettled or re.search(_NOT_A_DATE, before):
        return []
    unit, steps = parts.get("unit", "day"), _STEPS.get(parts.get("step", ""), 0)
    if unit in _WEEKDAYS[:7] or unit.title() in _MONTHS:
        backward = steps < 0 or (steps == 0 and future is False)
        if unit in _WEEKDAYS:
            ahead, cycle, unit = _WEEKDAYS.index(unit) - today.weekday(), 7, "day"
        else:
            ahead, cycle, unit = _MONTHS.index(unit.title()) + 1 - today.month, 12, "month"
        steps = ahead % cycle
        if steps or parts.get("step") != "this":
            steps = steps - cycle if backward else (steps or cycle)
    unit = _UNITS.get(unit, unit)
    steps = _DAYS.get(parts.get("day", ""), steps)
    form = "counted" if "count" in parts else "relative"
    if form == "counted":
        count = int(_COUNTS.get(parts["count"], parts["count"]))
        count *= -1 if parts.get("side") in ("ago", "before", "前") else 1
        by = _UNITS.get(parts["by"], parts["by"])
        day = today + timedelta(steps) + _LENGTH[by] * count  # "a week from tomorrow" is a day, "a week ago" a week
        unit, steps = ("day", (day - today).days) if "day" in parts or "unit" in parts else (by, count)
    if "weekday" in parts and unit == "week":
        unit, steps = "day", 7 * steps + _WEEKDAYS.index(parts["weekday"]) % 7 - today.weekday()
    monday = today - timedelta(today.weekday())
    starts = {"day": today, "week": monday, "weekend": monday + timedelta(5), "month": today.replace(day=1)}
    first = starts.get(unit, date(today.year, 1, 1)) + _LENGTH[unit.removesuffix("end")] * steps
    last = first + _LENGTH[unit] - timedelta(1)
    return [Period(found.span(), first, last, unit, form, steps, parts.get("part", ""))]


def _named(found: re.Match[str], parts: dict[str, str], before: str, today: date, future: bool | None) -> list[Period]:
    """Read a calendar date. Without a year it is the next such date."""
    month, day = parts.get("month", "1"), parts.get("day") or parts.get("before")
    cued = day or "year" in parts or re.search(_MONTH_CUE, before) or re.search(_WEAK_CUE, before + month)
    if not (cued or month.isdecimal()):
        return []
    number = int(month) if month.isdecimal() else [name[:3] for name in _MONTHS].index(month[:3].title()) + 1
    if "month" not in parts:
        unit = "year"
    elif day:
        unit = _UNITS.get(parts.get("japanese_unit", ""), parts.get("unit", "day"))
    else:
        unit = "month"
    for year in range(today.year, today.year + 5):
        with suppress(ValueError):  # no such day in this year
            first = date(int(parts.get("year", year)), number, int(day or 1))
            end_of_range = first.replace(day=int(parts.get("end") or parts.get("before_end") or 1))
            last = max(first + _LENGTH[unit] - timedelta(1), end_of_range)
            if "year" in parts or last >= today:
                return [Period(found.span(), first, last, unit, "dated" if "year" in parts else "yearless")]
    return []


def _in_english(period: Period, before: str, after: str) -> str | None:
    """Spell a period to fit the words around it. None leaves "tomorrow's" and "over a year ago" as written."""
    hedged = period.form == "counted" and re.search(_HEDGE, before)
    if hedged or re.match(r"['’-]\w|['’] ", after) or re.search(r"(?i)\bthe $", before):
        return None
    first, kind = period.first, period.part or period.unit
    forms = {"day": f"{first}", "month": f"{_MONTHS[first.month - 1]} {first.year}", "year": f"{first.year}"}
    name = forms.get(kind, f"the {kind} of {first}")
    preposition = "in" if kind in ("week", "month", "year") else "on"
    subject = re.search(_CLAUSE_START, before) and re.match(r" (?:is|was|will|has|works)(?:n.t)?\b", after)
    governed = re.search(_PREPOSITION, before) or (preposition == "on" and before.endswith(" on "))
    return name if subject or governed else f"{preposition} {name}"


def _in_japanese(period: Period, before: str, after: str) -> str:
    """Spell a period, with に unless a particle or more of the date follows."""
    year, month = f"{period.first.year}年", f"{period.first.year}年{period.first.month}月"
    day = f"{month}{period.first.day}日"
    name = {"day": day, "weekend": f"{day}の週末", "week": f"{day}の週", "month": month, "year": year}[period.unit]
    return name if re.match(r"[にはのもかまがをでとよだっや、。中末度頃\d]|$", after) else f"{name}に"
