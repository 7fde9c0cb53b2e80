"""Days within a period."""

from datetime import date, timedelta
from random import Random

from ....matrix.typed import Period


def days_in(start: date, period: Period, count: int, random: Random) -> list[date]:
    """In order. The first and the last day come first, since that is where a wrong date cast shows."""
    length = (period.after(start) - start).days
    offsets = [0, length - 1, *(random.randrange(length) for _ in range(count))][:count]
    return [start + timedelta(days=offset) for offset in sorted(offsets)]
