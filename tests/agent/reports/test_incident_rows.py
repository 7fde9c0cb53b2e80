from contextlib import chdir

import pytest

from support.lab import day, sources
from support.shop import run_cli

FILES = {
    "models/sources.yml": sources("orders"),
    "models/orders.sql": "select id, amount, memo from {{ source('raw', 'orders') }}",
    "models/schema.yml": "models: [{name: orders, columns: [{name: amount, data_tests: [not_null]}]}]",
}


@pytest.fixture(scope="module")
def failed(labs):
    lab = labs(FILES)
    lab.sql("create table raw.orders as select n as id, 5 as amount, 'fine' as memo from range(100) t(n)")
    lab.run(at=day(0))
    lab.sql("insert into raw.orders select n, null, 'secret' || chr(27) || '[2J' from range(100, 130) t(n)")
    (incident,) = lab.run(at=day(1))["incidents"]
    return lab, incident["id"]


def rows(lab, *args):
    with chdir(lab.folder):
        return run_cli("incidents", *args, "--rows")


def test_ten_rows_of_the_cause_are_printed_and_not_kept(failed, caplog):
    lab, incident = failed
    caplog.set_level("DEBUG")

    done = rows(lab, incident)

    assert "The first 10 rows of the cause" in done.out
    assert done.out.count("secret\\x1b[2J") == 10 and "\x1b" not in done.out and "fine" not in done.out
    assert b"secret" not in lab.stored() and "secret" not in caplog.text + done.err


def test_as_json(failed):
    found = rows(*failed, "--format", "json").json

    assert found["columns"] == ["id", "amount", "memo"] and found["has_more"]
    assert [amount for _, amount, _ in found["rows"]] == [None] * 10


def test_a_cause_with_no_query_shows_the_rows_of_the_test(failed):
    lab = failed[0].copy()
    lab.sql("delete from raw.orders where amount is null")
    lab.run(at=day(2))
    lab.write({"models/orders.sql": FILES["models/orders.sql"].replace("amount", "nullif(id, 7) as amount")})
    (incident,) = lab.run(at=day(3))["incidents"]

    found = rows(lab, incident["id"], "--format", "json").json

    assert found["of"].startswith("the test") and len(found["rows"]) == 1 and not found["has_more"]


def test_it_says_why_nothing_can_be_shown(failed):
    lab, incident = failed[0].copy(), failed[1]
    lab.sql("delete from raw.orders where amount is null")
    repaired = rows(lab, incident)
    (lab.folder / "lab.duckdb").unlink()
    unreachable = rows(lab, incident)

    assert repaired.exit_code == 2 and "gives no rows now" in repaired.err
    assert unreachable.exit_code and "lab.duckdb" in unreachable.err and not unreachable.out
    assert "needs an ID" in rows(lab).err
