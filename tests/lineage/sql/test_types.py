import pytest

from mac_agent.lineage.sql.types import TypeKind, decimal_digits, parse_type, type_kind_of_name


@pytest.mark.parametrize(
    ("name", "dialect", "kind"),
    [
        ("character varying(20)", "postgres", TypeKind.TEXT),
        ("STRING", "bigquery", TypeKind.TEXT),
        ("INT64", "bigquery", TypeKind.INTEGER),
        ("HUGEINT", "duckdb", TypeKind.INTEGER),
        ("NUMBER(38, 2)", "snowflake", TypeKind.DECIMAL),
        ("double precision", "postgres", TypeKind.FLOAT),
        ("bool", "postgres", TypeKind.BOOLEAN),
        ("date", "duckdb", TypeKind.DATE),
        ("timestamp with time zone", "postgres", TypeKind.TIMESTAMP),
        ("time", "duckdb", TypeKind.TIME_OF_DAY),
        ("uuid", "postgres", TypeKind.UUID),
        ("DATE[]", "duckdb", TypeKind.OTHER),
        ("date_hint", "postgres", TypeKind.UNKNOWN),
        ("'", "duckdb", TypeKind.UNKNOWN),
        ("", "duckdb", TypeKind.UNKNOWN),
    ],
)
def test_each_spelling_has_its_kind(name, dialect, kind):
    assert type_kind_of_name(name, dialect) is kind


@pytest.mark.parametrize(
    ("name", "digits"), [("numeric(9, 2)", (7, 2)), ("numeric(9)", (9, 0)), ("int", None)]
)
def test_a_decimal_gives_its_digits(name, digits):
    parsed = parse_type(name, "postgres")

    assert parsed and decimal_digits(parsed) == digits
