"""For each form of check, the faults that it exists to catch, the subtlest first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from itertools import combinations, product

from sqlglot import exp
from sqlglot.optimizer.simplify import simplify

from ....lineage.sql.templates import Part, column, query, sql
from ....lineage.sql.types import TypeKind, type_kind
from ....matrix.checks import Check, Compare, Swing
from ..fixtures.expressions import unqualified
from ..forms.calendar import shifted, start_of
from ..generators.amounts import CENT
from .sandbox import DUCKDB, FixtureSandbox

_STRANGER = "mac_unlisted"


@dataclass(frozen=True)
class PlantedFault:
    words: str
    plant: Callable[[], object]


def faults(check: Check, test: exp.Query, bench: FixtureSandbox) -> Iterator[PlantedFault]:
    site = _Site(bench, bench.model, check, bench.expression(check.when, check))
    if check.not_null:
        listed = site.columns(*map(site.read, check.not_null))
        for name in filter(listed.__contains__, site.columns(test)):
            yield site.setting(f"a null in {name}", {name: exp.null()}, site.one)
    elif check.unique:
        yield site.copying("a duplicated row", site.one)
    elif form := check.accepted_values or check.references:
        words = "an unlisted value" if check.accepted_values else "an orphan"
        for name in site.columns(site.read(form.column)):
            for value in site.others(name):
                yield site.setting(f"{words} in {name}", {name: value}, site.one)
    elif check.compare:
        yield from _disagreements(check.compare, site)
    elif check.swing:
        yield from _swings(check.swing, site)
    elif check.expect:
        yield from _search([site], site.read(check.expect))
    else:
        tables = sorted(
            map(bench.fixtures.table, bench.transpiler.reads(test)), key=lambda t: t != bench.model
        )
        yield from _search([replace(site, table=table) for table in tables], test)


@dataclass(frozen=True)
class _Site:
    """The rows of a table in which a fault may be planted."""

    bench: FixtureSandbox
    table: exp.Table
    check: Check
    rows: exp.Expr

    @property
    def one(self) -> exp.Expr:
        return self.first(1)

    def first(self, count: int, among: exp.Expr | None = None) -> exp.Expr:
        chosen = "rowid in (select rowid from _t where _rows and _among order by rowid limit _n)"
        return sql(chosen, t=self.table, rows=self.rows, among=among or exp.true(), n=count)

    def read(self, text: str) -> exp.Expr:
        return self.bench.expression(text, self.check)

    def columns(self, *within: exp.Expr) -> list[str]:
        return self.bench.columns(self.table, *within)

    def kind(self, name: str) -> TypeKind:
        return type_kind(self.bench.types(self.table)[name])

    def others(self, name: str) -> list[exp.Expr]:
        """Values of the column's type that it is unlikely to hold, near and far."""
        if self.kind(name).is_number:
            templates = ["_x + 1", "_x - 1", "-abs(_x) - 1", "0", "_x * 100", "abs(_x) + 1000000", "1e12"]
        elif self.kind(name).is_temporal:
            templates = [f"_x {sign} interval {step}" for step in ("1 day", "100 year") for sign in "+-"]
            # For a column that holds only nulls.
            templates.append("date '2000-01-01'")
        elif self.kind(name) is TypeKind.BOOLEAN:
            templates = ["not _x", "true", "false"]
        elif self.kind(name) is TypeKind.UUID:
            templates = ["uuid()"]
        else:
            templates = [f"'{_STRANGER}'", "''", "upper(_x)", "' ' || _x", "repeat(_x, 100)", "'-987654'"]
        return [sql(template, DUCKDB, x=column(name)) for template in templates]

    def setting(self, words: str, values: dict[str, exp.Expr], rows: exp.Expr) -> PlantedFault:
        update = exp.Update(
            this=self.table.copy(),
            expressions=[column(name).eq(value) for name, value in values.items()],
            where=exp.Where(this=rows.copy()),
        )
        return PlantedFault(self._placed(words), partial(self.bench.fetch, update.sql(DUCKDB)))

    def copying(self, words: str, rows: exp.Expr, times: int = 1) -> PlantedFault:
        copies = query("select t.* from _t as t, range(_n) where _rows", t=self.table, n=times, rows=rows)
        return PlantedFault(
            self._placed(words), partial(self.bench.fetch, exp.insert(copies, self.table).sql(DUCKDB))
        )

    def losing(self, words: str, rows: exp.Expr) -> PlantedFault:
        return PlantedFault(
            self._placed(words),
            partial(self.bench.run, "delete from _t where _rows", t=self.table, rows=rows),
        )

    def ask(self, template: str, **parts: Part) -> Decimal:
        [(number,)] = self.bench.run(template, t=self.table, rows=self.rows, **parts)
        return Decimal(str(number or 0))

    def _placed(self, words: str) -> str:
        return f"{words}, in {self.table.name}" if self.table != self.bench.model else words


def _disagreements(compare: Compare, site: _Site) -> Iterator[PlantedFault]:
    value = site.read(compare.value)
    counted = value.find(exp.Count)
    names = site.columns(value)
    for name in () if counted else names:
        known = site.first(1, sql("_x is not null", x=column(name)))
        if site.kind(name).is_number:
            for gap in _gaps(compare, value, name, known, site):
                moved = sql("_x + _gap", x=column(name), gap=exp.Literal.number(gap))
                yield site.setting(f"one {name} moved by {gap:,f}", {name: moved}, known)
        for other in site.others(name)[:2]:
            yield site.setting(f"one {name} changed", {name: other}, known)
    yield from _volumes(site)
    yield from _search([site], value)


def _gaps(compare: Compare, value: exp.Expr, name: str, row: exp.Expr, site: _Site) -> Iterator[Decimal]:
    """Just past the tolerance, and then further: the sides may already differ, or the value may dilute it."""
    allowed = compare.tolerance.size if compare.tolerance else Decimal(0)
    if compare.tolerance and compare.tolerance.relative:
        keys = [site.read(key) for key in compare.by]
        peers = [
            sql("_key is not distinct from (select _key from _t where _row)", key=key, t=site.table, row=row)
            for key in keys
        ]
        group = exp.and_(exp.true(), *peers) if value.find(exp.AggFunc) else row
        allowed *= site.ask("select abs(_value) from _t where _rows and _group", value=value, group=group)
    step = Decimal(1) if site.kind(name) is TypeKind.INTEGER else CENT
    least = (allowed // step + 1) * step
    return (least * times * sign for times in (1, 2, 100, 10_000) for sign in (1, -1))


def _swings(swing: Swing, site: _Site) -> Iterator[PlantedFault]:
    start = shifted(start_of(exp.CurrentDate(), swing.period, DUCKDB), -1, swing.period, DUCKDB)
    last = start_of(site.read(swing.date), swing.period, DUCKDB).eq(start)
    rows = exp.and_(site.rows, last)
    amounts = [name for name in site.columns(site.read(swing.value)) if site.kind(name).is_number]
    for times in (2, 10, 100):
        words = f"the last {swing.period}'s"
        for name in amounts:
            scaled = sql("_x * _n", x=column(name), n=times)
            yield site.setting(f"{words} {name} multiplied by {times}", {name: scaled}, rows)
        yield site.copying(f"{words} rows multiplied by {times}", rows, times - 1)
    yield site.losing(f"the last {swing.period}'s rows lost", rows)
    for name in site.columns(site.read(swing.date)):
        yield site.setting(f"every row dated in the last {swing.period}", {name: start}, site.rows)


def _volumes(site: _Site) -> Iterator[PlantedFault]:
    yield site.losing("a lost row", site.one)
    yield site.copying("a duplicated row", site.one)
    yield site.losing("half of the rows lost", exp.and_(site.rows, "rowid % 2 = 0"))
    yield site.copying("every row duplicated", site.rows)
    yield site.losing("every row lost", site.rows)
    yield site.copying("every row repeated 1,000 times", site.rows, 999)


def _search(sites: list[_Site], rule: exp.Expr) -> Iterator[PlantedFault]:
    """Sets a column in every row at once, which tries each row's other values beside it."""
    choices = [{name: _candidates(name, rule, site) for name in site.columns(rule)} for site in sites]

    def setting(site: _Site, values: dict[str, exp.Expr]) -> PlantedFault:
        words = " and ".join(f"{name} set to {_plain(value)}" for name, value in values.items())
        return site.setting(words, values, site.rows)

    for site, columns in zip(sites, choices, strict=True):
        yield from (setting(site, {name: value}) for name, values in columns.items() for value in values)
        yield from _volumes(site)
        yield from (setting(site, {name: exp.null()}) for name in columns)
    for site, columns in zip(sites, choices, strict=True):
        # A rule such as `a <> 'x' or b <> 'y'` may need all of its columns wrong at once.
        for size in range(len(columns), 1, -1):
            for names in combinations(columns, size):
                for values in product(*(columns[name][:3] for name in names)):
                    yield setting(site, dict(zip(names, values, strict=True)))


def _candidates(name: str, rule: exp.Expr, site: _Site) -> list[exp.Expr]:
    """What the column is compared with, a step to either side of that, and then other values."""
    found: list[exp.Expr] = []
    for use in rule.find_all(exp.Column):
        if use.name.lower() != name.lower() or not (comparison := use.find_ancestor(exp.Predicate)):
            continue
        for side in comparison.iter_expressions():
            if side.find(exp.Query, exp.AggFunc, exp.Null) or name in site.columns(side):
                continue
            side = unqualified(side.copy())
            if site.kind(name).is_number:
                found += [side, sql("_x + 1", x=side), sql("_x - 1", x=side)]
            else:
                found.append(
                    exp.Literal.string(side.name.replace("%", ""))
                    if isinstance(comparison, exp.Like | exp.ILike)
                    else side
                )
    return list(dict.fromkeys([*found[:9], *site.others(name)]))


def _plain(value: exp.Expr) -> str:
    value = value if value.find(exp.Column) else simplify(value.copy())
    return value.sql(DUCKDB, normalize_functions="lower").replace('"', "")
