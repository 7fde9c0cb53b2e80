"""The models of a generated project. Each shape of SQL writes down its own column lineage as it goes."""

from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

PROJECT = "big"
# How many tests fail together when the shared lookup table breaks.
WIDE = 50

_NOUNS = "order invoice account payment shipment ticket session product contract refund lead campaign".split()  # noqa: SIM905
_WORDS = {
    "DOUBLE": ("amount", "cost", "discount", "tax", "weight", "score"),
    "BIGINT": ("quantity", "visits", "attempts", "seats"),
    "VARCHAR": ("name", "channel", "country", "category", "note"),
    "TIMESTAMP": ("updated_at", "closed_at"),
}
_KEYS = {"id": "BIGINT", "parent_id": "BIGINT", "status": "VARCHAR", "created_at": "TIMESTAMP"}
_ROLLUPS = ("sum({})", "max({})", "avg({})")


class GeneratedColumn(NamedTuple):
    """A column of a generated table, with its true lineage."""

    name: str
    type: str
    sql: str = ""
    # Pairs of a parent's unique id and its column.
    sources: frozenset[tuple[str, str]] = frozenset()
    # The source table and column that it is a plain copy of.
    origin: tuple[str, str] | None = None


@dataclass
class GeneratedNode:
    """A source or a model of a generated project."""

    name: str
    folder: str
    fields: list[GeneratedColumn]
    parents: list["GeneratedNode"] = field(default_factory=list)
    # Holds each parent's `call`, as a model's file does.
    sql: str = ""
    materialized: str | None = None
    # Pairs of a generic test and a column.
    tests: list[tuple[str, str]] = field(default_factory=list)

    @property
    def is_source(self) -> bool:
        return self.materialized is None

    @property
    def is_ephemeral(self) -> bool:
        return self.materialized == "ephemeral"

    @property
    def id(self) -> str:
        return f"source.{PROJECT}.raw.{self.name}" if self.is_source else f"model.{PROJECT}.{self.name}"

    @property
    def schema(self) -> str:
        return "raw" if self.is_source else "main"

    @property
    def relation(self) -> str:
        return (
            f"__dbt__cte__{self.name}" if self.is_ephemeral else f'"{PROJECT}"."{self.schema}"."{self.name}"'
        )

    @property
    def call(self) -> str:
        return (
            f"{{{{ source('raw', '{self.name}') }}}}" if self.is_source else f"{{{{ ref('{self.name}') }}}}"
        )

    @property
    def code(self) -> str:
        return ("{{ config(materialized='ephemeral') }}\n" if self.is_ephemeral else "") + self.sql

    @property
    def compiled(self) -> str:
        sql = self.sql
        for parent in self.parents:
            sql = sql.replace(parent.call, parent.relation)
        ctes = [f" {each.relation} as (\n{each.compiled}\n)" for each in self.parents if each.is_ephemeral]
        return f"with {', '.join(ctes)}, {sql.removeprefix('with ')}" if ctes else sql

    @property
    def payload(self) -> list[GeneratedColumn]:
        return [each for each in self.fields if each.name not in _KEYS]


def design(models: int, seed: int) -> list[GeneratedNode]:
    """Sources and models, parents first: 30% staging, 40% intermediate in three tiers, 30% marts."""
    rng = Random(seed)
    sources = [_source(rng, number) for number in range(max(2, models * 3 // 10))]
    regions, *staging = [_staging(rng, source) for source in sources]
    tables, pool = [*sources, regions, *staging], staging
    for tier in range(3):
        made = [
            _derived(rng, f"int_{tier}", "intermediate", number, _near(rng, pool, number / count))
            for count in [max(1, models * 4 // 30)]
            for number in range(count)
        ]
        for table in made[::4] if tier == 0 else ():
            table.materialized, table.tests = "ephemeral", []
        tables += made
        # In order of domain, so that a model reads its neighbours as it would in a real project.
        ranked = [(n / len(each), table) for each in (made, pool[::2]) for n, table in enumerate(each)]
        pool = [table for _, table in sorted(ranked, key=lambda pair: pair[0])]
    count = models + len(sources) - len(tables)
    for number in range(count):
        parents = _near(rng, pool, number / count)
        lookup = regions if number < WIDE else None
        tables.append(_derived(rng, "fct", "marts", number, parents, lookup))
    # The last mart tests one column that nothing else does, so that a fault can fail exactly one test.
    tested = next(table for table in reversed(tables) if any(each.origin for each in table.payload))
    tested.tests.append(("not_null", next(each.name for each in tested.payload if each.origin)))
    return tables


def _near(rng: Random, pool: list[GeneratedNode], place: float) -> list[GeneratedNode]:
    start = max(0, min(int(place * len(pool)), len(pool) - 12))
    window = pool[start : start + 12]
    return rng.sample(window, min(len(window), rng.choice((2, 2, 3))))


def _source(rng: Random, number: int) -> GeneratedNode:
    noun = rng.choice(_NOUNS) if number else "region"
    fields = [GeneratedColumn(name, kind) for name, kind in _KEYS.items()]
    for position in range(rng.randint(10, 26)):
        kind = "DOUBLE" if position == 1 else rng.choice(list(_WORDS))
        fields.append(GeneratedColumn(f"{rng.choice(_WORDS[kind])}_{position}", kind))
    fields = [each._replace(origin=(f"{noun}s_{number}", each.name)) for each in fields]
    return GeneratedNode(f"{noun}s_{number}", "staging", fields)


def _staging(rng: Random, source: GeneratedNode) -> GeneratedNode:
    fields = [_copy(source, each) for each in source.fields[: len(_KEYS)]]
    for position, each in enumerate(source.payload):
        made = _computed(rng, source, each) if position and rng.random() < 0.4 else _copy(source, each)
        fields.append(made._replace(name=f"{source.name}_{each.name}"))
    sql = _with({"source": f"select * from {source.call}", "renamed": _select(fields, "source")})
    return GeneratedNode(f"stg_{source.name}", "staging", fields, [source], sql, "view", _key_tests())


def _derived(
    rng: Random,
    prefix: str,
    folder: str,
    number: int,
    parents: list[GeneratedNode],
    lookup: GeneratedNode | None = None,
) -> GeneratedNode:
    shape = _joined if lookup else rng.choice((_joined, _joined, _rolled_up, _windowed, _unioned))
    tag = f"{prefix}_{number}"
    fields, ctes, parents = shape(rng, tag, parents)
    tests = _key_tests()
    if lookup:
        region = _copy(lookup, lookup.payload[0], f"{lookup.name}.")._replace(name="region")
        fields, parents = [*fields, region], [*parents, lookup]
        source = f"joined\n    left join {lookup.name} on joined.parent_id = {lookup.name}.id"
        ctes["final"] = f"select joined.*, {region.sql} as region\n    from {source}"
        tests.append(("not_null", "region"))
    sql = _with({parent.name: f"select * from {parent.call}" for parent in parents} | ctes)
    name = f"{prefix}_{rng.choice(_NOUNS)}s_{number}"
    return GeneratedNode(name, folder, fields, parents, sql, "table", tests)


_Shaped = tuple[list[GeneratedColumn], dict[str, str], list[GeneratedNode]]


def _joined(rng: Random, tag: str, parents: list[GeneratedNode]) -> _Shaped:
    base, *others = parents
    fields = _carried(rng, tag, base, 8, 13)
    source = base.name
    for other in others:
        for each in _some(rng, other, 4, 8):
            fields.append(_copy(other, each, f"{other.name}.")._replace(name=_fresh(tag, each, fields)))
        source += f"\n    {rng.choice(('left', 'inner'))} join {other.name} on {base.name}.parent_id = {other.name}.id"
    return (
        fields,
        {"joined": _select(fields, f"{source}\n    where {base.name}.status <> 'deleted'")},
        parents,
    )


def _rolled_up(rng: Random, tag: str, parents: list[GeneratedNode]) -> _Shaped:
    base, lines = parents[0], parents[-1]
    fields, totals = _carried(rng, tag, base, 12, 20), [GeneratedColumn("parent_id", "BIGINT", "parent_id")]
    for each in _numbers(lines)[:4]:
        name = _fresh(tag, each, fields)
        totals.append(GeneratedColumn(name, "DOUBLE", rng.choice(_ROLLUPS).format(each.name)))
        fields.append(GeneratedColumn(name, "DOUBLE", f"coalesce(totals.{name}, 0)", _of(lines, each.name)))
    ctes = {
        "totals": _select(totals, f"{lines.name}\n    group by 1"),
        "final": _select(fields, f"{base.name}\n    left join totals on {base.name}.id = totals.parent_id"),
    }
    return fields, ctes, [base] if base is lines else [base, lines]


def _windowed(rng: Random, tag: str, parents: list[GeneratedNode]) -> _Shaped:
    base = parents[0]
    fields = [_copy(base, each) for each in base.fields]
    added = []
    for each in _numbers(base)[:2]:
        sql = f"sum({each.name}) over (partition by parent_id order by created_at)"
        sources = _of(base, each.name, "parent_id", "created_at")
        added.append(GeneratedColumn(_fresh(tag, each, fields + added), "DOUBLE", sql, sources))
    latest = "qualify row_number() over (partition by id order by created_at desc) = 1"
    ctes = {
        "latest": f"select * from {base.name}\n    {latest}",
        "final": _select([GeneratedColumn("*", "", "*"), *added], "latest"),
    }
    return fields + added, ctes, [base]


def _unioned(rng: Random, tag: str, parents: list[GeneratedNode]) -> _Shaped:
    first, second = parents[0], parents[-1]
    fields, left, right = [], [], []
    for each in [*first.fields[: len(_KEYS)], *_some(rng, first, 14, 24)]:
        alike = [other.name for other in second.payload if other.type == each.type]
        twin = each.name if each.name in _KEYS else alike and rng.choice(alike)
        left.append(GeneratedColumn(each.name, each.type, each.name))
        right.append(GeneratedColumn(each.name, each.type, twin or f"cast(null as {each.type.lower()})"))
        sources = _of(first, each.name) | (_of(second, twin) if twin else frozenset())
        fields.append(GeneratedColumn(each.name, each.type, sources=sources))
    halves = (
        _select(left, f"{first.name}\n    where id % 2 = 0"),
        _select(right, f"{second.name}\n    where id % 2 = 1"),
    )
    return (
        fields,
        {"unioned": "\n\n    union all\n\n    ".join(halves)},
        [first] if first is second else [first, second],
    )


def _carried(rng: Random, tag: str, base: GeneratedNode, least: int, most: int) -> list[GeneratedColumn]:
    fields = [_copy(base, each, f"{base.name}.") for each in base.fields[: len(_KEYS)]]
    for each in _some(rng, base, least, most):
        if rng.random() < 0.25:
            fields.append(
                _computed(rng, base, each, f"{base.name}.")._replace(name=_fresh(tag, each, fields))
            )
        else:
            fields.append(_copy(base, each, f"{base.name}."))
    return fields


def _copy(parent: GeneratedNode, column: GeneratedColumn, prefix: str = "") -> GeneratedColumn:
    return column._replace(sql=prefix + column.name, sources=_of(parent, column.name))


def _computed(
    rng: Random, parent: GeneratedNode, column: GeneratedColumn, prefix: str = ""
) -> GeneratedColumn:
    forms = {
        "DOUBLE": ("round({c} / 100.0, 2)", "case when {p}status = 'open' then {c} else 0 end"),
        "BIGINT": ("coalesce({c}, 0)", "greatest({c}, 1)"),
        "VARCHAR": ("lower(trim({c}))", "{c} || '-' || {p}status"),
        "TIMESTAMP": ("date_trunc('day', {c})", "coalesce({c}, {p}created_at)"),
    }
    form = rng.choice(forms[column.type])
    read = [column.name, *(key for key in _KEYS if f"{{p}}{key}" in form)]
    return GeneratedColumn(
        column.name, column.type, form.format(c=prefix + column.name, p=prefix), _of(parent, *read)
    )


def _some(rng: Random, table: GeneratedNode, least: int, most: int) -> list[GeneratedColumn]:
    return rng.sample(table.payload, min(len(table.payload), rng.randint(least, most)))


def _numbers(table: GeneratedNode) -> list[GeneratedColumn]:
    return [each for each in table.payload if each.type == "DOUBLE"]


def _fresh(tag: str, column: GeneratedColumn, fields: list[GeneratedColumn]) -> str:
    return f"{tag}_{_WORDS[column.type][0]}_{len(fields)}"


def _of(parent: GeneratedNode, *columns: str) -> frozenset[tuple[str, str]]:
    return frozenset((parent.id, column) for column in columns)


def _key_tests() -> list[tuple[str, str]]:
    return [("unique", "id"), ("not_null", "id")]


def _select(fields: list[GeneratedColumn], source: str) -> str:
    items = (
        each.sql if each.sql.split(".")[-1] == each.name else f"{each.sql} as {each.name}" for each in fields
    )
    return "select\n        " + ",\n        ".join(items) + f"\n    from {source}"


def _with(ctes: dict[str, str]) -> str:
    listed = ",\n\n".join(f"{name} as (\n\n    {sql}\n\n)" for name, sql in ctes.items())
    return f"with {listed}\n\nselect * from {list(ctes)[-1]}"
