"""Periods, and days drawn from them."""

from collections.abc import Iterator
from datetime import date, timedelta
from itertools import count
from random import Random

from ....matrix.typed import Period

DAY = timedelta(1)
# A first and a last day, both included.
DateRange = tuple[date, date]


def period_range(period: Period, start: date) -> DateRange:
    return start, period.after(start) - DAY


def completed_periods(period: Period, today: date) -> Iterator[DateRange]:
    """The periods that ended before today, the latest first."""
    start = next(day for days in count() if period.starts_on(day := today - DAY * days))
    return (period_range(period, period.after(start, -back)) for back in count(1))


def random_day(days: DateRange, random: Random) -> date:
    first, last = days
    return first + DAY * random.randint(0, (last - first).days)


def random_timestamp(days: DateRange, random: Random) -> str:
    return f"{random_day(days, random)} {random.randint(1, 22):02}:{random.randrange(60):02}:00"


def days_in(start: date, period: Period, rows: int, random: Random) -> list[date]:
    """A day for each row, in order. The first and last days are always used, since a wrong date cast shows there."""
    days = period_range(period, start)
    return sorted([*days, *(random_day(days, random) for _ in range(rows))][:rows])
