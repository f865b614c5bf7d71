"""Relative dates, written out against the time of the message, and when a plan stops being news."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from dateutil.relativedelta import relativedelta

from jepa_memory.extraction.lexicon import MONTH, MONTHS, NUMBER, NUMBERS, WEEKDAY, WEEKDAYS
from jepa_memory.text.patterns import lower, pattern

_LENGTH = {
    "day": relativedelta(days=1),
    "weekend": relativedelta(days=2),
    "week": relativedelta(weeks=1),
    "month": relativedelta(months=1),
    "year": relativedelta(years=1),
}
_GRACE = timedelta(days=1)  # the writer's day may end long after UTC's
_UNDATED_PLAN = timedelta(days=180)
_ONE_PLAN = 200  # characters
_SEVERAL = pattern(r"(?<!\b[DMS][rst])[.!?;]\s|[。\n]|(?:,|\bbut|\bso|\bbecause|\w+ \w+ \w+ and) (?:I|we|my)\b")

_DAYS = {
    "the day before yesterday": -2, "the day after tomorrow": 2, "yesterday": -1, "last night": -1, "today": 0,
    "tonight": 0, "this morning": 0, "this afternoon": 0, "this evening": 0, "tomorrow": 1,
    "一昨日": -2, "おととい": -2, "昨日": -1, "昨夜": -1,
    "今日": 0, "今夜": 0, "今朝": 0, "明後日": 2, "あさって": 2, "明日": 1,
}  # fmt: skip
_STEPS = {"last": -1, "this": 0, "next": 1, "先": -1, "去": -1, "昨": -1, "今": 0, "来": 1, "再来": 2}
_UNITS = {"日": "day", "週末": "weekend", "週": "week", "週間": "week", "月": "month", "年": "year"}
_COUNTS = {"a": 1, "an": 1, "a couple of": 2} | NUMBERS
_COUNT = rf"\d{{1,3}}|a couple of|an?|{NUMBER}"
_RELATIVE = pattern(
    r"\b(?P<preposition>(?:since|until|till|from|by|for|of|before|after) )?(?<!the )(?<!my )(?<!every )(?:"
    rf"(?P<day>{'|'.join(day for day in _DAYS if day.isascii())})"
    rf"|(?P<step>last|this|next|on) (?P<unit>weekend|week|month|year|{WEEKDAY}|(?<!on ){MONTH})"
    rf"|(?P<ago>{_COUNT}) (?P<ago_unit>day|week|month|year)s? ago"
    rf"|in (?P<ahead>{_COUNT}) (?P<ahead_unit>day|week|month|year)s?)\b(?!')"
)
_RELATIVE_JAPANESE = re.compile(
    rf"(?P<day>{'|'.join(day for day in _DAYS if not day.isascii())})(?!香)"
    r"|(?P<step>再来|[先去昨今来])(?P<unit>週末|週|月|年)(?:の?(?P<weekday>[月火水木金土日])曜日?)?"
    r"|(?<!\d)(?P<count>\d{1,3})[かヶカ]?(?P<count_unit>日|週間|月|年)(?P<side>[前後])"
)
_WRITTEN = pattern(
    r"\b(?P<iso>\d{4}-\d\d-\d\d)\b"
    rf"|\b(?:in|on|from|until) (?:the )?(?:(?P<before>\d\d?)(?:st|nd|rd|th)? (?:of )?)?(?P<month>{MONTH})\b"
    r"(?: (?P<after>\d\d?)(?:st|nd|rd|th)?\b)?(?:,? (?P<year>\d{4}))?|\bin (?P<only_year>2\d{3})\b"
)
_FUTURE = pattern(
    r"(?:'m|'re|\bam|\bare|\bis) (?:\w+ )?"
    r"(?:going to|flying|travell?ing to|heading|visiting|moving|leaving|planning|off to)\b"
    r"|'ll\b|\bwill\b|\bplan to\b|予定|つもり|[にへ]行(?:きます|く)"
)
_PAST = pattern(
    r"^(?:I|we|my \w+)(?: just| finally)? (?:\w+ed|went|was|were|had|got|saw|met|did|took|ran|ate|bought|won)\b|た$"
)
_ENDURING = pattern(
    r"\b(?:every|each|usually|always|birthday|anniversary|born|since|allerg\w+|years old|school|college|university)\b"
    r"|毎|誕生日|アレルギー"
)
_ARRANGED = pattern(r"\b(?:have|has|got|\w{2,}ing|is|are|fly|leave|due)\b|ます$")


@dataclass(frozen=True, slots=True)
class _Period:
    start: date
    unit: str  # a key of _LENGTH

    @classmethod
    def around(cls, today: date, unit: str, steps: int) -> "_Period":
        monday = today - timedelta(days=today.weekday())
        if unit == "weekend":
            return cls(monday + timedelta(days=5, weeks=steps), unit)
        first = {"day": today, "week": monday, "month": today.replace(day=1), "year": date(today.year, 1, 1)}[unit]
        return cls(first + _LENGTH[unit] * steps, unit)

    @property
    def end(self) -> date:
        return self.start + _LENGTH[self.unit]

    def english(self) -> str:
        month = MONTHS[self.start.month - 1].title()  # strftime would follow the host's locale
        return {
            "day": f"on {self.start}",
            "weekend": f"on the weekend of {self.start}",
            "week": f"in the week of {self.start}",
            "month": f"in {month} {self.start.year}",
            "year": f"in {self.start.year}",
        }[self.unit]

    def japanese(self) -> str:
        year, month = f"{self.start.year}年", f"{self.start.year}年{self.start.month}月"
        day = f"{month}{self.start.day}日"
        return {"day": day, "weekend": f"{day}の週末", "week": f"{day}の週", "month": month, "year": year}[self.unit]


def resolve_dates(text: str, at: datetime | None) -> tuple[str, datetime | None]:
    """The fact with its relative dates written out and, if it is a plan, the time when it expires."""
    if at is None or not 1000 < at.year < 8000:  # any offset from these stays on the calendar
        return text, None
    today, past, periods = at.date(), bool(_PAST.search(text)), []

    def english(found: re.Match[str]) -> str:
        if (period := _english_period(found, today, past)) is None:
            return found[0]
        periods.append(period)
        return found["preposition"] + period.english()[3:] if found["preposition"] else period.english()

    def japanese(found: re.Match[str]) -> str:
        periods.append(period := _japanese_period(found, today))
        return period.japanese() + ("" if re.match("[にはのもかま、]", found.string[found.end() :]) else "に")

    resolved = _RELATIVE_JAPANESE.sub(japanese, _RELATIVE.sub(english, text))
    if _ENDURING.search(text) or (past and not re.search(r"\b(?:booked|for)\b", text)):
        return resolved, None
    future = _FUTURE.search(text)
    if ends := [period.end for period in periods or _written(text, today)]:
        planned = max(ends) > today and (future or _ARRANGED.search(text))
        return resolved, datetime.combine(max(ends), time(), UTC) + _GRACE if planned else None
    return resolved, datetime.combine(today, time(), UTC) + _UNDATED_PLAN if future else None


def expiry(text: str, at: datetime) -> datetime | None:
    """For a text that stays as it was given. One that holds more than a plan must outlive the plan."""
    if len(text) > _ONE_PLAN or _SEVERAL.search(text.rstrip(".!。 ")):
        return None
    return resolve_dates(text, at)[1]


def _english_period(found: re.Match[str], today: date, past: bool) -> _Period | None:
    parts = {name: lower(value) for name, value in found.groupdict().items() if value}
    if "day" in parts:
        return _Period.around(today, "day", _DAYS[parts["day"]])
    for side, sign in (("ago", -1), ("ahead", 1)):
        if count := parts.get(side):
            if sign > 0 and (past or re.search(r"n't\b|\b(?:not|never|first|can)\b", found.string)):
                return None  # a duration: "I haven't swum in two years"
            steps = int(count) if count.isdecimal() else _COUNTS[count]
            return _Period.around(today, parts[f"{side}_unit"], sign * steps)
    step, unit = parts["step"], parts["unit"]
    if unit in _LENGTH:
        return None if step == "on" else _Period.around(today, unit, _STEPS[step])
    if step == "on" and not (
        past or _FUTURE.search(found.string) or re.search(r"\b(?:have an?|\w+'m)\b", found.string)
    ):
        return None  # a habit: "I swim on Monday"
    backward = step == "last" or (past and step != "next")
    if unit in WEEKDAYS:
        kind, cycle, ahead = "day", 7, (WEEKDAYS.index(unit) - today.weekday()) % 7
    else:
        kind, cycle, ahead = "month", 12, (MONTHS.index(unit) + 1 - today.month) % 12
    if ahead or step != "this":
        ahead = ahead - cycle if backward else ahead or cycle
    return _Period.around(today, kind, ahead)


def _japanese_period(found: re.Match[str], today: date) -> _Period:
    if found["day"]:
        return _Period.around(today, "day", _DAYS[found["day"]])
    if found["count"]:
        return _Period.around(
            today, _UNITS[found["count_unit"]], int(found["count"]) * (-1 if found["side"] == "前" else 1)
        )
    period = _Period.around(today, _UNITS[found["unit"]], _STEPS[found["step"]])
    if found["weekday"] and period.unit == "week":
        return _Period(period.start + timedelta(days="月火水木金土日".index(found["weekday"])), "day")
    return period


def _written(text: str, today: date) -> Iterator[_Period]:
    """Dates that the writer spelt out. Without a year, the next such date is meant."""
    for found in _WRITTEN.finditer(text):
        try:
            if found["iso"]:
                period = _Period(date.fromisoformat(found["iso"]), "day")
            elif found["only_year"]:
                period = _Period(date(int(found["only_year"]), 1, 1), "year")
            else:
                day, month = found["before"] or found["after"], MONTHS.index(lower(found["month"])) + 1
                period = _Period(
                    date(int(found["year"] or today.year), month, int(day or 1)), "day" if day else "month"
                )
                if not found["year"] and period.end <= today:
                    period = _Period(period.start + _LENGTH["year"], period.unit)
        except ValueError:  # no such day
            continue
        if period.start.year < 8000:
            yield period
