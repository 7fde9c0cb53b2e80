import pytest
from sqlglot import exp, parse_one

from mac_agent.lineage.sql.ctes import cte_of, cte_query, visible_ctes


def marked(sql: str) -> exp.Table:
    return next(each for each in parse_one(sql).find_all(exp.Table) if each.alias == "here")


@pytest.mark.parametrize(
    ("sql", "meant"),
    [
        ("with a as (select 1) select * from A as here", "SELECT 1"),
        ("with a as (select 1) select * from (with a as (select 2) select * from a as here)", "SELECT 2"),
        ('with "a" as (select 1), "A" as (select 2) select * from "A" as here', "SELECT 2"),
        ("with a as (select 1) select * from raw.a as here", None),
        ("with a as (select * from a as here) select * from a", None),
        ("with a as (select * from b as here), b as (select 1) select * from a", None),
        ("select * from (with a as (select 1) select * from a), a as here", None),
    ],
)
def test_a_name_means_the_nearest_cte_in_sight(sql, meant):
    query = cte_query(marked(sql))

    assert (query and query.sql()) == meant


def test_a_recursive_reference_is_a_cte_that_is_not_followed():
    table = marked("with recursive a as (select 1 union all select * from a as here) select * from a")

    assert cte_of(table)
    assert cte_query(table) is None


def test_a_select_needs_the_ctes_before_it_and_its_own():
    select = marked(
        "with a as (select 1), b as (with c as (select 2) select * from c as here), d as (select 3) select 4"
    ).parent_select

    assert select
    assert [cte.alias for cte in visible_ctes(select)] == ["a", "c"]
