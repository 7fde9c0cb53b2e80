import pytest

from mac_agent.agent.classify.failures import failures_of
from mac_agent.agent.classify.placement import Placement
from mac_agent.lineage.dbt.artifacts import read_artifacts
from mac_agent.matrix.known_tests import cell_of_generic
from mac_agent.settings import Settings

ON = {"bronze": "raw.orders", "silver": "stg_orders", "gold": "fct_orders"}


def placed(shop, statuses=None, **options):
    shop.build(statuses, **options)
    artifacts = read_artifacts(shop.target_path)
    placement = Placement(artifacts.project, shop.workspace().settings)
    return placement, failures_of(artifacts.run, placement)


def mac(**stated):
    return {"meta": {"mac": stated}}


@pytest.mark.parametrize(
    ("layer", "config", "command", "status", "tier", "rule"),
    [
        ("gold", mac(tier="go"), "test", "fail", "go", "tier stated on the test"),
        ("bronze", mac(tier="Stop"), "test", "warn", "stop", "tier stated on the test"),
        ("bronze", mac(tier="go"), "build", "fail", "go", "tier stated on the test"),
        ("gold", {"tags": ["mac_pause"]}, "test", "fail", "pause", "tier stated on the test"),
        ("silver", {"tags": ["mac_go", "mac_stop"]}, "test", "fail", "stop", "tier stated on the test"),
        ("gold", {"tags": ["mac_stop"], **mac(tier="go")}, "test", "fail", "go", "tier stated on the test"),
        ("bronze", mac(basis="Rel:Source"), "test", "fail", "stop", "source check"),
        ("gold", mac(basis="Rel:Prod"), "test", "fail", "pause", "production check"),
        ("gold", mac(basis="Relative: Recon"), "test", "fail", "pause", "reconciliation check"),
        ("gold", mac(basis="temporal"), "test", "fail", "pause", "temporal check"),
        ("gold", mac(basis="human"), "test", "fail", "go", "human check"),
        ("bronze", {}, "test", "fail", "go", "absolute check in bronze"),
        ("silver", {}, "test", "fail", "pause", "absolute check in silver"),
        ("gold", {}, "test", "fail", "stop", "absolute check in gold"),
        ("gold", {}, "build", "warn", "pause", "absolute check in gold, but dbt only warned"),
        ("silver", mac(basis="source"), "build", "warn", "pause", "source check, but dbt only warned"),
        ("bronze", {}, "build", "warn", "go", "absolute check in bronze"),
        ("bronze", {}, "build", "fail", "pause", "absolute check in bronze, but dbt skipped models for it"),
        ("gold", mac(basis="human"), "build", "fail", "pause", "human check, but dbt skipped models for it"),
        ("gold", mac(tier="stop"), "test", "error", "pause", "a test that errors"),
        ("bronze", {}, "test", "error", "pause", "a test that errors"),
    ],
)
def test_the_tier_of_a_test(shop, layer, config, command, status, tier, rule):
    name = shop.generic("not_null", ON[layer], "order_id", **config)

    _, [failure] = placed(shop, {name: status}, command=command)

    assert (failure.tier, failure.rule) == (tier, rule)


@pytest.mark.parametrize(
    ("name", "status", "tier"),
    [
        ("fct_revenue", "error", "stop"),
        ("stg_orders", "error", "stop"),
        ("countries", "error", "stop"),
        ("fct_orders", "partial success", "stop"),
        ("stg_unused", "error", "pause"),
        ("feeds_gold", "fail", "stop"),
        ("feeds_nothing", "fail", "pause"),
    ],
)
def test_a_failed_build_or_unit_test_is_a_stop_if_it_reaches_gold(shop, name, status, tier):
    shop.model("stg_unused", "select 1")
    shop.unit_test("feeds_gold", "stg_orders")
    shop.unit_test("feeds_nothing", "stg_unused")

    _, [failure] = placed(shop, {name: status})

    assert (failure.label, failure.tier) == (name, tier)


@pytest.mark.parametrize("status", ["warn", "error", "runtime error"])
def test_a_stale_source_is_a_pause(shop, status):
    shop.freshness({"raw.orders": status})
    assert [report.finding.tier for report in shop.triage().reports] == ["pause"]


@pytest.mark.parametrize(
    ("stated", "says"),
    [({"tier": "halt"}, "Use go, pause, stop"), ({"teir": "go"}, "Did you mean tier?"), ("go", "a mapping")],
)
def test_a_mistake_in_meta_is_reported_and_the_rule_stands(shop, stated, says):
    shop.meta("unique_fct_orders_order_id", mac=stated)

    triaged = shop.record({"unique_fct_orders_order_id": "fail"})

    assert triaged.reports[0].finding.tier == "stop"
    assert sum(says in notice for notice in triaged.notices) == 1


@pytest.mark.parametrize(
    ("path", "config", "mapped", "layer"),
    [
        ("marts/x", mac(layer="bronze"), {"silver": ["x"]}, "bronze"),
        ("marts/x", {}, {"bronze": ["x"]}, "bronze"),
        ("landing/crm/x", {}, {"bronze": ["models/landing"]}, "bronze"),
        ("staging/x", {"tags": ["finance"]}, {"gold": ["tag:finance"]}, "gold"),
        ("staging/x", {"tags": ["nightly", "Gold"]}, {}, "gold"),
        *((f"{folder}/x", {}, {}, "bronze") for folder in ("bronze", "raw", "01_bronze/crm")),
        *((f"{folder}/x", {}, {}, "gold") for folder in ("gold", "marts/finance")),
        ("x", {"schema": "analytics_raw"}, {}, "bronze"),
        ("x", {"schema": "staging_marts"}, {}, "gold"),
        ("fct_x", {"schema": "staging"}, {}, "gold"),
        ("raw_x", {}, {}, "bronze"),
        *((f"{prefix}_x", {}, {}, "gold") for prefix in ("gold", "fct", "dim", "agg", "rpt")),
        *((path, {}, {}, "silver") for path in ("sales_of_gold", "drawings/x", "dimension_x")),
    ],
)
def test_the_layer_of_a_model_in_the_middle(shop, path, config, mapped, layer):
    name = path.rpartition("/")[2]
    shop.model(path, "select 1", **config)
    shop.model("reader", f"select * from {{{{ ref('{name}') }}}}")
    shop.configure(layers=mapped)

    assert placed(shop)[0].layer(shop.id(name)) == layer


@pytest.mark.parametrize(
    "path", ["silver/x", "staging/x", "marts/intermediate/x", "stg_x", "int_x", "silver_fct_x"]
)
def test_a_leaf_that_says_silver_is_silver(shop, path):
    shop.model(path, "select 1")
    assert placed(shop)[0].layer(shop.id(path.rpartition("/")[2])) == "silver"


def test_with_no_word_to_go_by_the_layer_is_the_place(shop):
    for name, parent in {"middle": "countries", "served": "middle", "leaf": "served"}.items():
        shop.model(name, f"select * from {{{{ ref('{parent}') }}}}")
    shop.exposure("app", "served")
    shop.generic("unique", "leaf", "code")
    placement, _ = placed(shop)

    names = ("finance.ledger", "countries", "middle", "served", "leaf")
    assert [placement.layer(shop.id(name)) for name in names] == [
        "bronze",
        "bronze",
        "silver",
        "gold",
        "gold",
    ]


GENERIC = {
    ("column", "absolute"): """not_null unique accepted_values relationships accepted_range at_least_one
        not_accepted_values not_constant not_empty_string not_null_proportion relationships_where
        sequential_values expect_column_to_exist expect_column_values_to_be_between
        expect_column_values_to_match_regex expect_column_value_lengths_to_equal
        expect_column_distinct_values_to_be_in_set expect_column_values_to_be_within_n_stdevs json_schema
        not_null_with_context accepted_range_with_context relationships_with_context ai_data_validation
        unstructured_data_validation expect_column_values_to_be_unique_with_context""",
    ("row", "absolute"): """expression_is_true functional_dependency mutually_exclusive_ranges
        unique_combination_of_columns expect_column_pair_values_A_to_be_greater_than_B
        expect_compound_columns_to_be_unique expect_multicolumn_sum_to_equal
        expect_select_column_values_to_be_unique_within_record""",
    ("aggregate", "absolute"): """expect_column_max_to_be_between expect_column_min_to_be_between
        expect_column_mean_to_be_between expect_column_sum_to_be_between expect_column_distinct_count_to_equal
        expect_column_most_common_value_to_be_in_set expect_column_unique_value_count_to_be_between
        expect_column_proportion_of_unique_values_to_be_between expect_table_row_count_to_be_between
        expect_table_columns_to_match_set schema_changes_from_baseline exposure_schema_validity""",
    ("aggregate", "temporal"): """recency expect_row_values_to_have_recent_data
        expect_grouped_row_values_to_have_recent_data expect_row_values_to_have_data_for_every_n_datepart
        expect_column_values_to_be_within_n_moving_stdevs volume_anomalies freshness_anomalies
        event_freshness_anomalies dimension_anomalies table_anomalies volume_threshold data_freshness_sla
        execution_sla schema_changes""",
    ("column", "temporal"): "column_anomalies all_columns_anomalies",
    ("aggregate", None): """equal_rowcount fewer_rows_than equal_expression
        expect_table_row_count_to_equal_other_table expect_table_row_count_to_equal_other_table_times_factor
        expect_column_distinct_count_to_equal_other_table""",
    ("row", None): "equality",
    ("column", None): "cardinality_equality",
}


@pytest.mark.parametrize("cell", GENERIC, ids=str)
def test_the_cell_of_each_packages_tests(cell):
    assert [name for name in GENERIC[cell].split() if cell_of_generic(name) != cell] == []


@pytest.mark.parametrize(
    ("other", "basis"),
    [
        ("ref('stg_orders')", "source"),
        ("source('raw', 'orders')", "source"),
        ("ref('legacy_orders')", "production"),
        ("source('finance', 'ledger')", "reconciliation"),
    ],
)
def test_a_comparisons_basis_is_what_it_compares_with(shop, other, basis):
    shop.model("legacy_orders", "select 1")
    name = shop.generic("dbt_utils.equal_rowcount", "fct_orders", None, {"compare_model": other})

    _, [failure] = placed(shop, {name: "fail"})

    assert (failure.basis, failure.subjects) == (basis, ("model.shop.fct_orders",))


def test_a_test_on_a_source_is_not_taken_for_one_on_the_model_of_the_same_name(shop):
    shop.model("orders", "select 1")
    name = shop.generic("relationships", "raw.orders", "id", {"to": "ref('orders')", "field": "id"})

    assert placed(shop, {name: "fail"})[1][0].subjects == ("source.shop.raw.orders",)


# Each is the subject, scope and basis, then the SQL, with [x] for ref('x').
SINGULAR = {
    "one column": ("fct_orders column absolute", "select * from [fct_orders] where amount < 0"),
    "row rule": ("fct_orders row absolute", "select * from [fct_orders] where shipped_at < ordered_at"),
    "no future dates": ("fct_orders column absolute", "select * from [fct_orders] where day > current_date"),
    "row rule across a join": (
        "fct_orders row absolute",
        "select * from [fct_orders] o join [dim_customers] c using (id) where o.ordered_at < c.joined_at",
    ),
    "duplicates": (
        "fct_orders column absolute",
        "select id from [fct_orders] group by 1 having count(*) > 1",
    ),
    "recent duplicates of a pair": (
        "fct_orders row absolute",
        """with counted as (select id, line, count(*) as n from [fct_orders]
        where day > current_date - interval 7 day group by id, line) select * from counted where n >= 2""",
    ),
    "overlapping ranges": (
        "dim_customers row absolute",
        """select * from (select *, lag(valid_to) over (partition by id order by valid_from) as ended
        from [dim_customers]) where valid_from < ended""",
    ),
    "recent totals are positive": (
        "fct_orders aggregate absolute",
        "select id from [fct_orders] where day > current_date - 7 group by 1 having sum(amount) < 0",
    ),
    "orphans": (
        "stg_orders row absolute",
        """select o.* from [stg_orders] o left join [dim_customers] c using (customer_id)
        where c.customer_id is null and o.status <> 'void'""",
    ),
    "orphans of a parent, through CTEs": (
        "fct_orders row absolute",
        """with parent as (select * from [stg_orders]), child as (select * from [fct_orders])
        select * from child where not exists (select 1 from parent where parent.id = child.order_id)""",
    ),
    "orphans by not in": (
        "fct_orders column absolute",
        "select * from [fct_orders] where customer_id not in (select customer_id from [dim_customers])",
    ),
    "rows lost from a parent": (
        "fct_orders row source",
        "select s.* from [stg_orders] s left join [fct_orders] f using (id) where f.id is null",
    ),
    "values tie to a parent": (
        "fct_orders row source",
        "select * from [fct_orders] f join [stg_orders] s using (id) where f.amount is distinct from s.amount",
    ),
    "except a parent": (
        "fct_orders column source",
        "select id from [stg_orders] except select id from [fct_orders]",
    ),
    "total ties to an ancestor": (
        "fct_revenue aggregate source",
        """with a as (select sum(amount) as t from [stg_orders]), b as (select sum(revenue) as t from [fct_revenue])
        select * from a, b where abs(a.t - b.t) > 0.01""",
    ),
    "total ties to a snapshot that feeds it": (
        "dim_history aggregate source",
        "select 1 where (select count(*) from [dim_history]) != (select count(*) from [orders_snapshot])",
    ),
    "total ties to its own snapshot": (
        "fct_orders aggregate temporal",
        "select 1 where (select sum(amount) from [fct_orders]) != (select sum(amount) from [orders_snapshot])",
    ),
    "ties to a ledger": (
        "fct_revenue aggregate reconciliation",
        "select 1 from [fct_ledger] having sum(amount) <> (select sum(revenue) from [fct_revenue])",
    ),
    "ties to a legacy report": (
        "fct_orders row production",
        "select * from [legacy_orders] l join [fct_orders] f using (id) where abs(l.amount - f.amount) > 1",
    ),
    "rows of a legacy report are there": (
        "fct_orders row production",
        "select * from [legacy_orders] l left join [fct_orders] f using (id) where f.id is null",
    ),
    "ties to a table with no ref": (
        "fct_revenue aggregate reconciliation",
        "select * from [fct_revenue] where revenue <> (select sum(amount) from prod.erp.invoices)",
    ),
    "month over month by lag": (
        "fct_orders aggregate temporal",
        """with months as (select date_trunc('month', day) as month, sum(amount) as total from [fct_orders] group by 1)
        select * from months qualify abs(total / lag(total) over (order by month) - 1) > 0.25""",
    ),
    "month over month by self-join": (
        "fct_revenue row temporal",
        """select * from [fct_revenue] a join [fct_revenue] b on b.month = a.month - interval 1 month
        where a.revenue < 0.5 * b.revenue""",
    ),
    "recency": (
        "fct_orders aggregate temporal",
        "select 1 from [fct_orders] having max(day) < current_date - interval 2 day",
    ),
    "no SQL to read": ("fct_orders row absolute", "{{ some_macro() }} [fct_orders] ("),
}


@pytest.mark.parametrize("status", ["fail", "skipped"])
@pytest.mark.parametrize("case", SINGULAR)
def test_the_cell_of_a_singular_test_is_read_from_its_sql_compiled_or_not(shop, case, status):
    expected, sql = SINGULAR[case]
    shop.model("legacy_orders", "select 1")
    shop.model("fct_ledger", "select 1")
    shop.model("orders_snapshot", "select * from {{ ref('fct_orders') }}", kind="snapshot")
    shop.model("dim_history", "select * from {{ ref('orders_snapshot') }}")
    shop.test("check", sql.replace("[", "{{ ref('").replace("]", "') }}"))
    placement, _ = placed(shop, {"check": status})

    test = placement.project.nodes[shop.id("check")]
    cell, subjects = placement.cell(test), map(placement.project.label, placement.subjects(test))
    assert " ".join((*subjects, cell.scope, cell.basis)) == expected


def test_every_test_in_the_public_projects_gets_a_subject_and_a_rule(shared_artifacts):
    placed_tests = 0
    for folder in shared_artifacts.iterdir():
        placement = Placement(read_artifacts(folder).project, Settings())
        for test in (node for node in placement.project.nodes.values() if node.kind == "test"):
            assert placement.subjects(test) and placement.ruling(test, warned=False).rule, test.id
            placed_tests += 1
        assert placement.notices == []
    assert placed_tests > 100
