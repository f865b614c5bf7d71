from datetime import UTC, date, datetime

import pytest

from jepa_memory.extraction.plans import plan_expiry
from jepa_memory.text.dates import find_periods, query_days, write_out

NOW = datetime(2027, 3, 10, tzinfo=UTC)  # a Wednesday
TODAY = NOW.date()


@pytest.mark.parametrize(
    ("phrase", "first", "last"),
    [
        ("last year", "2026-01-01", "2026-12-31"),
        ("last Tuesday", "2027-03-09", "2027-03-09"),
        ("last May", "2026-05-01", "2026-05-31"),
        ("next weekend", "2027-03-20", "2027-03-21"),
        ("a week from tomorrow", "2027-03-18", "2027-03-18"),
        ("two weeks from Friday", "2027-03-26", "2027-03-26"),
        ("a year ago today", "2026-03-10", "2026-03-10"),
        ("Friday next week", "2027-03-19", "2027-03-19"),
        ("Jan 15-19", "2028-01-15", "2028-01-19"),
        ("9-12 March", "2027-03-09", "2027-03-12"),
        ("来週の金曜日", "2027-03-19", "2027-03-19"),
        ("３日前", "2027-03-07", "2027-03-07"),
    ],
)
def test_a_period_and_its_span(phrase, first, last):
    (period,) = find_periods(f"well, {phrase}!", TODAY)
    assert (period.span, str(period.first), str(period.last)) == ((6, 6 + len(phrase)), first, last)


@pytest.mark.parametrize(
    "text",
    [
        "I work at USA Today",
        "I read USA TODAY",
        "I watch the Today show",
        "Tomorrow Labs hired me",
        "I got a gift from April",
        "Tom and May are my friends",
        "I slept in April's room",
        "this may take a while",
        "I run a lot these days",
        "my last year at school",
        "I moved twenty two years ago",
        "see news.com/today",
        "on 31 February",
        "明日香と将来年金の話をした",
    ],
)
def test_what_is_no_date(text):
    assert find_periods(text, TODAY, future=True) == []


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("due by next Friday", "due by 2027-03-12"),
        ("vegan since last year", "vegan since 2026"),
        ("I fly tomorrow morning", "I fly on the morning of 2027-03-11"),
        ("I fly the day after tomorrow", "I fly on 2027-03-12"),
        ("Today is my birthday", "2027-03-10 is my birthday"),
        ("We moved in last weekend", "We moved in on the weekend of 2027-03-06"),
        ("away between today and next week", "away between 2027-03-10 and the week of 2027-03-15"),
        ("I joined USA Today yesterday", "I joined USA Today on 2027-03-09"),
        ("明日が試験で、来年3月に卒業", "2027年3月11日が試験で、2028年3月に卒業"),
        ("twice a week from tomorrow", "twice a week from 2027-03-11"),
        ("tomorrow's exam", None),
        ("ill for the last week", None),
        ("I quit over a year ago", None),
        ("I fly on Friday, March 19", None),
    ],
)
def test_writing_out_keeps_the_sentence_whole(text, written):
    assert write_out(text, TODAY, future=True) == (written or text)


@pytest.mark.parametrize(
    ("future", "written"),
    [
        (True, "on 2027-03-12, and in the week of 2027-03-22"),
        (False, "on 2027-03-05, and in two weeks"),
        (None, "on Friday, and in two weeks"),
    ],
)
def test_future_settles_bare_phrases(future, written):
    assert write_out("on Friday, and in two weeks", TODAY, future=future) == written


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("what did I do last Tuesday?", ["2027-03-09", "2027-03-09"]),
        ("where was I last year?", ["2026-01-01", "2026-12-31"]),
        ("in the last week", ["2027-02-25", "2027-03-07"]),
        ("先月", ["2027-01-09", "2027-02-24"]),
        ("Jan 15-19", ["2026-01-15", "2026-01-19", "2027-01-15", "2027-01-19"]),
    ],
)
def test_a_query_is_read_by_the_same_grammar(text, days):
    found = query_days(text, NOW, range(2026, 2028))
    assert [str(date.fromordinal(day)) for period in found for day in period] == days


@pytest.mark.parametrize(
    ("text", "expires"),
    [
        ("I'm flying to Riga a week from tomorrow", "2027-03-20"),
        ("I'm going to Rome April 15-19", "2027-04-21"),
        ("I'm going to Rome next week", "2027-03-23"),
        ("I'm flying on Friday", "2027-03-14"),
        ("来週京都に行きます", "2027-03-23"),
        ("I'm going to play Cyberpunk 2077", "2027-09-06"),
    ],
)
def test_a_plan_expires_alike_as_said_and_as_written_out(text, expires):
    written = write_out(text, TODAY, future=True)
    assert {str(at.date()) for at in (plan_expiry(text, NOW), plan_expiry(written, NOW))} == {expires}


@pytest.mark.parametrize(
    ("text", "expires"),
    [
        ("We deploy on Fridays", False),
        ("We ship on the first of each month", False),
        ("I'll visit Dad every other weekend", False),
        ("I'm going to run every 3 days", False),
        ("毎週金曜日にリリースする予定です", False),
        ("I'm going to swim every day in Crete next week", True),
        ("I'm going to Friday's concert", True),
        ("I want to see every film of hers", True),
    ],
)
def test_a_plan_that_recurs_expires_only_by_a_date_of_its_own(text, expires):
    assert (plan_expiry(text, NOW) is not None) == expires
