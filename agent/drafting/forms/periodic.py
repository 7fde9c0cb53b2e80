"""What `frozen` and `known_answer` share: totals by period."""

from sqlglot import exp

from ....matrix.checks import Frozen, KnownAnswer
from .calendar import start_of
from .parsing import aggregates
from .reading import CheckReader


def totals(reader: CheckReader, form: Frozen | KnownAnswer, before: exp.Expr | None = None) -> exp.Select:
    """`period_start` and `total`, of the days `before` a date or of all. A bare value is summed."""
    key = reader.check.form or ""
    value, moment = reader.expression(form.value, key, "value"), reader.per_row(form.date, key, "date")
    return reader.rows(
        exp.alias_(start_of(moment, form.period, reader.dialect), "period_start"),
        exp.alias_(value if aggregates(value) else exp.Sum(this=value), "total"),
        where=exp.cast(moment, "date") < before if before else None,
    ).group_by(exp.convert(1))
