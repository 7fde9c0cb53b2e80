"""Ways to read a column in SQL: as a hash, a number, a time or a counter, in each dialect."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from sqlglot import exp

from ....lineage.dbt.project import Node
from ....lineage.sql.templates import column, sql

MAX_COLUMNS = 400
HASH_RANGE = 1_000_003

# Whole names, without their sizes: a user's own type may well be called `update_hint`.
_SIZE = re.compile(r"\([\d, ]*\)")
_FAMILIES = {
    "number": r"u?(tiny|small|big|huge|byte)?int(eger|\d+)?|long|short|(big)?(decimal|numeric)|number"
    r"|double( precision)?|float\d*|real",
    "time": r"date|datetime|timestamp(_?[a-z]{1,3})?( with(out)?( local)? time zone)?",
    "text": r"n?(var)?char|bpchar|character( varying)?|text|string",
    "scalar": r"bool(ean)?|uuid|enum\(.*\)",
}
# Postgres gives an enum by its own name, so there it is the types with no equality that are listed.
_POSTGRES_OTHER = re.compile(
    r".*\]|jsonb?|xml|bytea|interval.*|point|line|lseg|box|path|polygon|circle|(.*\.)?(geo(metry|graphy).*|vector)"
)
_KEY_NAME = re.compile(r"(?i:(^|_)(id|key|no|num|seq|sk|pk))$|[a-z]Id$")

_COMMON = {
    "hash": f"abs(hash(_x) % {HASH_RANGE})",
    "number": "try_cast(_x as double)",
    "time": "try_cast(_x as timestamp)",
    "epoch": "extract(epoch from cast(_x as timestamp))",
    "digits": "try_cast(regexp_substr(_x, '[0-9]{1,15}$') as bigint)",
}
# Postgres has no try_cast.
_POSTGRES = {
    "hash": f"abs(hashtext(cast(_x as text)) % {HASH_RANGE})",
    "number": "case when _x ~ '^-?[0-9]{1,30}([.][0-9]+)?$' then cast(_x as double precision) end",
    # Days are added to the first of the month, since a cast of February 30 would fail the whole scan.
    "time": "case when _x ~ '^[12][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])' "
    "then cast(substring(_x from 1 for 7) || '-01 ' || case "
    "when _x ~ '^.{10}[ T]([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]' then substring(_x from 12 for 8) "
    "else '00:00:00' end as timestamp) + (cast(substring(_x from 9 for 2) as int) - 1) * interval '1 day' end",
    "digits": "cast(regexp_replace(case when _x ~ '(^|[^0-9])[0-9]{1,15}$' then _x end, '^.*[^0-9]', '') as bigint)",
}
_SPELLINGS = {
    "duckdb": {
        "hash": f"cast(hash(_x) % {HASH_RANGE} as bigint)",
        "digits": "try_cast(regexp_extract(_x, '[0-9]{1,15}$') as bigint)",
    },
    "postgres": _POSTGRES,
    # fnv_hash takes every basic type, and Redshift cannot cast a boolean to text.
    "redshift": {**_POSTGRES, "hash": f"abs(fnv_hash(_x) % {HASH_RANGE})"},
    "snowflake": {"epoch": "date_part(epoch_second, cast(_x as timestamp))"},
    "bigquery": {
        "hash": f"abs(mod(farm_fingerprint(cast(_x as string)), {HASH_RANGE}))",
        "number": "safe_cast(_x as float64)",
        "time": "safe_cast(_x as timestamp)",
        "epoch": "unix_seconds(cast(_x as timestamp))",
        "digits": "safe_cast(regexp_extract(_x, '[0-9]{1,15}$') as int64)",
    },
    "databricks": {"epoch": "unix_seconds(cast(_x as timestamp))"},
}


# The alias under which a table's whole row can be hashed.
ROW = "mac_row"
_ROW_HASHES = {"duckdb": f"hash({ROW}, typeof({ROW}))", "postgres": f"hashtext(cast({ROW} as text))"}
# The sum of those hashes, once they are a column named `whole`.
CHECKSUMS = {"duckdb": "sum(cast(whole % 1000000007 as bigint))", "postgres": "sum(whole)"}


def row_hash(dialect: str) -> exp.Expr | None:
    return sql(_ROW_HASHES[dialect], dialect) if dialect in _ROW_HASHES else None


def hashes_types(dialect: str) -> bool:
    """Whether the row hash covers the columns' names and types too."""
    return dialect == "duckdb"


def lenses_of(node: Node, dialect: str) -> dict[str, "ColumnSql"]:
    return {name: ColumnSql(name, type, dialect) for name, type in list(node.columns.items())[:MAX_COLUMNS]}


def can_profile(dialect: str) -> bool:
    return dialect in _SPELLINGS


def any_number(name: str, dialect: str) -> exp.Expr:
    """A column of unknown type as a number, or null where it is none."""
    template = _SPELLINGS.get(dialect, {}).get("number", _COMMON["number"])
    return sql(template, dialect, x=exp.cast(column(name), "text"))


@dataclass(frozen=True)
class ColumnSql:
    """Text is read as a number and as a time too, since bronze tables are often all text."""

    name: str
    type: str
    dialect: str
    is_joined_to_key: bool = False

    @property
    def family(self) -> str:
        return _family(self.type, self.dialect)

    @property
    def is_key(self) -> bool:
        """Named like an identifier or joined to one, so that its size means nothing."""
        return self.is_joined_to_key or bool(_KEY_NAME.search(self.name))

    @property
    def value(self) -> exp.Column:
        return column(self.name)

    @property
    def comparable(self) -> exp.Expr:
        """A type of the user's own may have no equality."""
        return (
            exp.cast(self.value, "text")
            if self.family == "scalar" and self.dialect == "postgres"
            else self.value
        )

    @cached_property
    def hash(self) -> exp.Expr | None:
        if self.family == "other":
            return None
        return sql("case when _x is not null then _h end", x=self.value, h=self._spell("hash", self.value))

    @cached_property
    def number(self) -> exp.Expr | None:
        if self.family == "number":
            return sql("cast(_x as double)", x=self.value)
        return self._spell("number", self.value) if self.family == "text" else None

    @cached_property
    def seconds(self) -> exp.Expr | None:
        if self.family == "time":
            return self._spell("epoch", self.value)
        return self._spell("epoch", self._spell("time", self.value)) if self.family == "text" else None

    @cached_property
    def counter(self) -> exp.Expr | None:
        """The running number in an id, such as 17 in INV-0017."""
        if not self.is_key:
            return None
        return self._spell("digits", self.value) if self.family == "text" else self.number

    def mark(self, bits: int) -> exp.Expr:
        """The value's bit in a Bloom filter of that size."""
        assert self.hash
        return sql("cast(1 as bigint) << cast(_h % _bits as int)", h=self.hash, bits=bits)

    def _spell(self, what: str, value: exp.Expr) -> exp.Expr:
        return sql(_SPELLINGS.get(self.dialect, {}).get(what, _COMMON[what]), self.dialect, x=value)


@lru_cache(maxsize=1024)
def _family(type: str, dialect: str) -> str:
    declared = _SIZE.sub("", type.lower())
    for family, pattern in _FAMILIES.items():
        if re.fullmatch(pattern, declared):
            return family
    is_named = dialect == "postgres" and declared and not _POSTGRES_OTHER.fullmatch(declared)
    return "scalar" if is_named else "other"
