"""The forms that dbt has generic tests for. These show the key of each offending row."""

from sqlglot import exp

from ....matrix.typed import number
from ..suite import DraftedTest
from .kinds import ExpressionKind, kind_of
from .reading import CheckReader, with_first

_TRUTH = {
    **dict.fromkeys(("true", "yes", "on", "t", "y", "1"), True),
    **dict.fromkeys(("false", "no", "off", "f", "n", "0"), False),
}


def not_null(reader: CheckReader) -> tuple[DraftedTest, ...]:
    return tuple(
        reader.test(
            f"{column.name}_not_null",
            reader.rows(*dict.fromkeys([*reader.grain(), column]), where=column.is_(exp.Null())),
        )
        for column in _listed(reader, "not_null")
    )


def unique(reader: CheckReader) -> tuple[DraftedTest, ...]:
    columns = _listed(reader, "unique")
    counts = reader.rows(*columns, reader.sql("count(*) as copies"))
    query = counts.group_by(*columns).having("count(*) > 1")
    return (reader.test(f"{'_'.join(column.name for column in columns)}_unique", query),)


def accepted_values(reader: CheckReader) -> tuple[DraftedTest, ...]:
    form = reader.check.accepted_values
    assert form
    column = reader.column(form.column, "accepted_values", "column")
    kind = kind_of(column, reader.subject.model, reader.subject)
    # Every warehouse but BigQuery reads a quoted value as the column's own type, whatever that is.
    if kind is ExpressionKind.UNKNOWN and reader.dialect == "bigquery":
        kinds = {
            ExpressionKind.BOOLEAN if isinstance(each, bool) else ExpressionKind.NUMBER
            for each in form.values
        }
        kind = ExpressionKind.TEXT if any(isinstance(each, str) for each in form.values) else kinds.pop()
    try:
        values = list(dict.fromkeys(_literal(each, kind) for each in form.values))
    except ValueError as error:
        raise reader.refusal(f"{error}.", "accepted_values", "values") from None
    unlisted = reader.sql("_column not in (_values)", column=column, values=values)
    query = reader.rows(*dict.fromkeys([*reader.grain(), column]), where=unlisted)
    return (reader.test(f"{column.name}_accepted", query),)


def references(reader: CheckReader) -> tuple[DraftedTest, ...]:
    form = reader.check.references
    assert form
    column = reader.column(form.column, "references", "column")
    other = reader.relation(form.to, "references", "to")
    field = reader.column(form.field, "references", "field", of=other)
    child = reader.rows(*dict.fromkeys([*reader.grain(), column]), where=column.is_(exp.Null()).not_())
    # Not NOT IN: one null among the parent's keys would make every row pass.
    query = reader.sql(
        "select model_side.* from model_side left join other_side on _column = other_side.known_key "
        "where other_side.known_key is null",
        column=exp.Column(this=column.this.copy(), table=exp.to_identifier("model_side")),
    )
    parent = reader.select(other, [exp.alias_(field, "known_key")]).distinct()
    query = with_first(query, model_side=child, other_side=parent)
    return (reader.test(f"{column.name}_in_{other.name.lower()}", query),)


def _listed(reader: CheckReader, form: str) -> list[exp.Column]:
    names = getattr(reader.check, form)
    return list(dict.fromkeys(reader.column(name, form, n) for n, name in enumerate(names)))


def _literal(value: str | bool | float, kind: ExpressionKind) -> exp.Expr:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if kind.is_number:
        return exp.Literal.number(f"{number(text):f}")
    if kind is not ExpressionKind.BOOLEAN:
        return exp.Literal.string(text)
    if text.lower() not in _TRUTH:
        raise ValueError(f"the column is a boolean and cannot hold `{text}`. List true or false")
    return exp.Boolean(this=_TRUTH[text.lower()])
