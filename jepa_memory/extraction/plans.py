"""When a plan stops being news."""

import re
from datetime import UTC, date, datetime, time, timedelta

from jepa_memory.text.dates import find_periods, write_out
from jepa_memory.text.sentences import sentences


def plan_expiry(text: str, at: datetime) -> datetime:
    """Return when a plan expires: a day after its last period ends, or in 180 days if it names none to come."""
    last = max(_last_days(text, at.date(), future=True), default=date.min)
    day = last + timedelta(days=2) if last >= at.date() else at.date() + timedelta(days=180)
    return datetime.combine(day, time(), UTC)  # the spare day is because the writer's may end long after UTC's


def _last_days(text: str, today: date, future: bool | None) -> list[date]:
    """List each period's last day. A number such as 2048 is a year only after "in"."""
    periods = find_periods(text, today, future=future)
    return [p.last for p in periods if not text[slice(*p.span)].isdecimal() or text.endswith("in ", 0, p.span[0])]


# The rest guesses by patterns whether a text is a plan.
_FUTURE = r"(?i)(?:'m|'re|\bam|\bare|\bis) (?:\w+ )?(?:(?:going|travell?ing|off) to|flying|heading|visiting|moving"
_FUTURE += r"|leaving|planning)\b|'ll\b|\bwill\b|\bplan to\b|予定|つもり|[にへ]行(?:きます|く)"
_PAST = r"(?i)^(I|we|my \w+)( just| finally)? (\w+ed|went|was|were|had|got|saw|met|did|took|ran|ate|bought|won)\b|た$"
_ENDURING = r"(?i)\b(?:every|each|usually|always|birthday|anniversary|born|since|allerg\w+|years old|school|college"
_ENDURING += r"|university)\b|毎|誕生日|アレルギー"
_DURATION = r"(?i)(?:n't|\b(?:not|never|first|can))\b.* in [\w ]{1,12} (?:day|week|month|year)"
_ARRANGED = r"(?i)\b(?:have|has|got|\w{2,}ing|is|are|fly|leave|due)\b|ます$"
_SEVERAL = r"(?i);\s|(?:,|\bbut|\bso|\bbecause|\w+ \w+ \w+ and) (?:I|we|my)\b"


def resolve_dates(text: str, at: datetime | None) -> tuple[str, datetime | None]:
    """Write out a fact's relative dates and, if it looks like a plan, say when it expires."""
    if at is None or not 1000 < at.year < 8000:  # any offset from these stays on the calendar
        return text, None
    past, intended = re.search(_PAST, text), re.search(_FUTURE, text)
    ahead = intended or re.search(r"(?i)\b(?:have an?|\w+'m)\b|\bin \w+ (?:day|week|month|year)", text)
    future = False if past else True if ahead and not re.search(_DURATION, text) else None
    written = write_out(text, at.date(), future=future)
    if re.search(_ENDURING, text) or (past and not re.search(r"\b(?:booked|for)\b", text)):
        return written, None
    days = _last_days(written, at.date(), future or None)
    planned = max(days) >= at.date() and (intended or re.search(_ARRANGED, text)) if days else intended
    return written, plan_expiry(written, at) if planned else None


def expiry(text: str, at: datetime) -> datetime | None:
    """Say when a text that is stored as given expires. One that holds more than a plan must outlive the plan."""
    several = len(text) > 200 or len(sentences(text)) > 1 or re.search(_SEVERAL, text)
    return None if several else resolve_dates(text, at)[1]
