"""When a plan stops being news."""

from datetime import UTC, date, datetime, time, timedelta

from jepa_memory.text.dates import find_periods, recurs


def plan_expiry(text: str, at: datetime) -> datetime | None:
    """A day after a plan's last period ends. If it names none to come: in 180 days, or never if it recurs."""
    last = max(_last_days(text, at.date()), default=date.min)
    if last < at.date() and recurs(text):
        return None
    day = last + timedelta(days=2) if last >= at.date() else at.date() + timedelta(days=180)
    return datetime.combine(day, time(), UTC)  # the spare day is because the writer's may end long after UTC's


def _last_days(text: str, today: date) -> list[date]:
    """List each period's last day. A number such as 2048 is a year only after "in"."""
    periods = find_periods(text, today, future=True)
    return [
        period.last
        for period in periods
        if not text[slice(*period.span)].isdecimal() or text.endswith("in ", 0, period.span[0])
    ]
