"""`mac-agent lineage`, from artifacts on disk."""

import json
import sys

import pytest

from mac_agent.cli.main import main


def entry(kind, name, sql=None, parents=(), **more):
    fields = {
        "resource_type": kind,
        "name": name,
        "package_name": "shop",
        "schema": "main",
        "compiled_code": sql,
    }
    return fields | {"depends_on": {"nodes": list(parents)}} | more


def version(number, sql):
    fields = {"version": number, "latest_version": 2, "alias": f"orders_v{number}"}
    return entry("model", "orders", sql, ["source.shop.pay.payments"], **fields)


ODD = 'x"] --> <b>[red]\x1b[2J\n'
MANIFEST = {
    "metadata": {"project_name": "shop", "adapter_type": "duckdb"},
    "sources": {"source.shop.pay.payments": entry("source", "payments", source_name="pay")},
    "nodes": {
        "seed.shop.rates": entry("seed", "rates", original_file_path="rates.csv"),
        "model.shop.orders.v1": version(1, "select cents / 100 as amount from main.payments"),
        "model.shop.orders.v2": version(2, "select dollars as amount from main.payments"),
        "model.shop.mart": entry(
            "model", "mart", "select amount as total from main.orders_v1", ["model.shop.orders.v1"]
        ),
        "model.shop.fx": entry("model", "fx", "select * from main.rates", ["seed.shop.rates"]),
        "model.shop.scores": entry("model", "scores", parents=["model.shop.orders.v2"], language="python"),
        "model.shop.odd": entry(
            "model", "odd", f"""select rate as "{ODD.replace('"', '""')}" from main.fx"""
        ),
        "test.shop.positive": entry("test", "positive", "select total from main.mart", ["model.shop.mart"]),
    },
    "exposures": {"exposure.shop.deck": entry("exposure", "deck", parents=["model.shop.mart"])},
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    (tmp_path / "artifacts").mkdir()
    (tmp_path / "artifacts" / "manifest.json").write_text(json.dumps(MANIFEST))
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["mac-agent", "lineage", "--target-path", "artifacts", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        assert stopped.value.code == status, printed.err
        return printed.err if status else json.loads(printed.out) if "json" in arguments else printed.out

    return run


def test_a_column_is_traced_through_the_version_that_is_pinned(run, tmp_path):
    assert run("mart.TOTAL", "--format", "json") == {
        "node": "model.shop.mart",
        "column": "total",
        "upstream": [
            {"node": "model.shop.orders.v1", "column": "amount"},
            {"node": "source.shop.pay.payments", "column": "cents"},
        ],
        "downstream": [],
        "complete": True,
    }
    assert [path.name for path in tmp_path.iterdir()] == ["artifacts"]


@pytest.mark.parametrize(
    ("subject", "node", "column"),
    [
        ("pay.payments", "source.shop.pay.payments", None),
        ("pay.payments.cents", "source.shop.pay.payments", "cents"),
        ("orders.v1", "model.shop.orders.v1", None),
        ("orders.v1.amount", "model.shop.orders.v1", "amount"),
        ("orders.amount", "model.shop.orders.v2", "amount"),
        ("model.shop.mart.total", "model.shop.mart", "total"),
    ],
)
def test_dots_are_split_where_a_name_ends(run, subject, node, column):
    shown = run(subject, "--format", "json")

    assert (shown["node"], shown.get("column")) == (node, column)


@pytest.mark.parametrize(
    ("subject", "fix"),
    [
        ("mart.totl", "Did you mean total?"),
        ("marts.total", "Did you mean mart?"),
        ("pay.paymnts.cents", "Did you mean pay.payments?"),
        ("mart.", "lists its columns"),
    ],
)
def test_an_unknown_name_gets_a_mend(run, subject, fix):
    assert fix in run(subject, status=2)


def test_an_incomplete_trace_says_why_in_every_format(run):
    shown = run("orders.amount", "--format", "json")

    assert (shown["complete"], shown["reason"]) == (False, "scores is a Python model")
    assert "Incomplete: scores is a Python model." in run("orders.amount")
    assert "scores is a Python model" in run("orders.amount", "--format", "mermaid")


def test_a_model_is_drawn_with_its_exposures_and_without_its_tests(run):
    assert run("orders.v1").splitlines() == [
        "Upstream",
        "orders.v1",
        "└── pay.payments",
        "",
        "Downstream",
        "orders.v1",
        "└── mart",
        "    └── deck",
    ]


def test_the_whole_project_has_every_node_edge_and_column(run):
    shown = run("--format", "json")

    assert len(shown["nodes"]) == 10
    assert {"from": "model.shop.fx", "to": "model.shop.odd"} in shown["edges"]
    assert {
        "node": "model.shop.mart",
        "column": "total",
        "sources": [{"node": "model.shop.orders.v1", "column": "amount"}],
        "copied": True,
        "complete": True,
    } in shown["columns"]
    assert "deck" in run() and "deck" in run("--format", "mermaid")


def test_a_seeds_header_gives_its_columns(run, tmp_path):
    assert not run("fx", "--format", "json")["complete"]
    (tmp_path / "rates.csv").write_text("\ufeffcurrency,rate\nEUR,1\n", encoding="utf-8")

    assert [each["column"] for each in run("fx", "--format", "json")["columns"]] == ["currency", "rate"]


def test_a_name_stays_text(run):
    assert r'odd.x"] --> <b>[red]\x1b[2j\n' in run("fx.rate")
    (line,) = [line for line in run("fx.rate", "--format", "mermaid").splitlines() if "odd" in line]
    assert not set(line.strip()[4:-2]) & set('"<>[]\x1b')
