import pytest
from sqlglot import exp, parse_one

from mac_agent.lineage.sql.dedups import dedups_in

RANK = "row_number() over (partition by id order by loaded)"


@pytest.mark.parametrize(
    ("sql", "keys"),
    [
        (f"select * from t qualify {RANK} = 1", [["id"]]),
        (f"select * from t qualify 1 = {RANK}", [["id"]]),
        (f"with n as (select *, {RANK} as rn from t) select * from n where rn < 2", [["id"]]),
        ("select distinct on (id) * from t", [["id"]]),
        ("select distinct id, name from t", [["id", "name"]]),
        (f"select * from t qualify {RANK} <= 2", []),
        ("select * from t qualify row_number() over (order by loaded) = 1", []),
        ("select id, sum(amount) from t group by id", []),
    ],
)
def test_a_dedup_keeps_one_row_for_each_key(sql, keys):
    found = dedups_in(list(parse_one(sql, "duckdb").find_all(exp.Select)))

    assert [[part.name for part in each.key] for each in found] == keys
