"""Input past a limit is refused, or its model marked, by a real process with little memory and CPU."""

import json
import re

import pytest

from mac_agent.agent.drafting.forms.parsing import parse
from mac_agent.errors import MacError
from mac_agent.lineage.sql.parsing import PastLimit, parse_statements
from support.process import run_process

STOP = "unique_fct_orders_order_id"
RAW = "{{ source('raw', 'orders') }}"
PLAIN = f"select order_id, customer_id, amount from {RAW}"


def with_amount(expression):
    return f"select order_id, customer_id, {expression} as amount from {RAW}"


PAST = {
    "parentheses": with_amount("(" * 5_000 + "amount" + ")" * 5_000),
    # These two overflow the parser's C stack.
    "subqueries": "select * from (" * 30_000 + PLAIN + ")" * 30_000,
    "joins": PLAIN + " join t" * 30_000,
    # Each level doubles the parser's work.
    "backtracking": with_amount("date(" * 60 + "amount" + ")" * 60),
    "cases": with_amount("case when true then " * 2_000 + "amount" + " end" * 2_000),
    "length": with_amount(f"'{'x' * 2_000_000}'"),
}
WITHIN = {
    "terms": with_amount(" + ".join(["amount"] * 5_000)),
    "branches": " union all ".join([PLAIN] * 2_000),
    "nested": "select * from (" * 50 + PLAIN + ")" * 50,
}


@pytest.fixture
def deep(shop):
    """Each awkward model is a parent of the failing one. With no project file, the artifacts are all there is."""
    for name, sql in (PAST | WITHIN).items():
        shop.model(name, sql)
    parents = (f"select order_id, customer_id, amount from {{{{ ref('{name}') }}}}" for name in PAST | WITHIN)
    shop.model("marts/fct_orders", " union all ".join(parents))
    shop.test("no_subqueries", PAST["subqueries"])
    shop.configure(audit={"build_twice": 0})
    shop.build({STOP: "fail"})
    (shop.folder / "dbt_project.yml").unlink()
    return lambda *args: run_process(shop, *args, "--target-path", shop.target_path, "--target", "prod")


def test_sql_past_a_limit_is_marked_and_the_rest_is_traced(deep):
    done = deep("lineage", "fct_orders.amount", "--format", "json")

    assert done.exit_code == 0
    assert {name for name in PAST | WITHIN if f"the SQL of {name} is " in done.out} == set(PAST)
    assert "raw.orders" in done.out


def test_sql_past_a_limit_does_not_cost_a_page(deep, pager_api):
    done = deep("triage")

    assert done.exit_code == 0 and STOP in done.out
    assert len(pager_api.pages) == 1


def test_sql_past_a_limit_does_not_stop_an_audit(deep):
    done = deep("audit", "--all")

    assert done.exit_code == 1
    assert "its SQL is nested over the limit" in done.out and "dim_customers" in done.out


def test_sql_past_a_limit_does_not_stop_a_matrix_from_being_started(deep):
    done = deep("init-matrix", "subqueries", "--output", "-")

    assert done.exit_code == 0 and "model: subqueries" in done.out


def test_the_depth_limit_is_exact_and_counts_no_text_or_comment():
    def nested(levels):
        return f"select '{'(' * 300}' /* {'(' * 300} */ from " + "(" * levels + "t" + ")" * levels

    assert parse_statements(nested(200), "duckdb")
    with pytest.raises(PastLimit, match="200 levels"):
        parse_statements(nested(201), "duckdb")


@pytest.mark.parametrize(
    "text", ["(" * 5_000 + "a" + ")" * 5_000, "not " * 4_000 + "a", "a+" * 5_000 + "a"], ids=["(", "not", "+"]
)
def test_a_matrix_expression_past_a_limit_is_refused(text):
    with pytest.raises(MacError, match=r"is nested .* more simply"):
        parse(text, "duckdb")


def matrix_of(*checks):
    cell = {"scope": "row", "basis": "absolute", "rule": "Holds."}
    checks = [{"id": f"C{number}", **cell, **check} for number, check in enumerate(checks)]
    return json.dumps({"model": "fct_orders", "checks": checks})


MATRICES = {
    "1 MiB": "#" * (2 << 20),
    "50 levels": "[" * 200 + "]" * 200,
    "aliases expanded": "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
    "1,000 entries": matrix_of(*[{}] * 1_001),
    "20,?000 characters": matrix_of({"expect": "a" * 20_001}),
    "nested too deeply": matrix_of({"expect": "date(" * 60 + "amount" + ")" * 60}),
}


@pytest.mark.parametrize("says", MATRICES)
def test_a_matrix_past_a_limit_is_refused(shop, says):
    shop.build()
    (shop.folder / "m.yaml").write_text(MATRICES[says])

    done = run_process(shop, "draft-tests", "m.yaml", "--target-path", shop.target_path)

    assert done.exit_code == 2 and re.search(f"m.yaml.*{says}", done.err)


@pytest.mark.parametrize("says", ["limit of 1 GiB", "recursion limit"])
def test_an_artifact_past_a_limit_is_refused(shop, says):
    shop.build()
    with (shop.target_path / "manifest.json").open("w") as file:
        file.write('{"nodes": ' + "[" * 1_000_000)
        if "GiB" in says:
            file.truncate(4 << 30)

    done = run_process(shop, "lineage")

    assert done.exit_code == 2 and says in done.err
