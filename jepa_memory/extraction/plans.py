"""When a plan stops being news."""

from datetime import UTC, date, datetime, time, timedelta

from jepa_memory.text.dates import find_periods


def plan_expiry(text: str, at: datetime) -> datetime:
    """Return when a plan expires: a day after its last period ends, or in 180 days if it names none to come."""
    last = max(_last_days(text, at.date()), default=date.min)
    day = last + timedelta(days=2) if last >= at.date() else at.date() + timedelta(days=180)
    return datetime.combine(day, time(), UTC)  # the spare day is because the writer's may end long after UTC's


def _last_days(text: str, today: date) -> list[date]:
    """List each period's last day. A number such as 2048 is a year only after "in"."""
    periods = find_periods(text, today, future=True)
    return [p.last for p in periods if not text[slice(*p.span)].isdecimal() or text.endswith("in ", 0, p.span[0])]
