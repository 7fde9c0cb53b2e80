"""A small dbt project that writes dbt's artifacts without running dbt, and has no warehouse.

shop.record({"revenue_ties_to_ledger": "fail"})   # a `dbt build` a day after the last, then triage
shop.build({"stg_orders": "error"})               # the artifacts alone; what dbt would skip is skipped
shop.cli("triage", "--dry-run").exit_code

    raw.orders -> stg_orders -> fct_orders -> fct_revenue -> board_deck
    raw.customers -> stg_customers -> dim_customers <- countries        finance.ledger

Nodes go by name: `stg_orders`, `raw.orders`, `unique_fct_orders_order_id`.
"""

import hashlib
import io
import json
import re
import sys
import uuid
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from graphlib import TopologicalSorter
from unittest import mock

import pytest

from mac_agent.agent.incidents.incident import closed_incidents, open_incidents
from mac_agent.agent.triage.run import triage
from mac_agent.cli.main import main
from mac_agent.tools.store import schema
from mac_agent.tools.store.database import Store
from mac_agent.tools.workspace import Workspace
from support.store import environment

_REF = re.compile(r"\b(?:ref\('(\w+)'\)|source\('(\w+)', ?'(\w+)'\))")
_TESTS = ("test", "unit_test")
_RUNS = {"run": ("model",), "test": _TESTS, "seed": ("seed",), "snapshot": ("snapshot",)}
_GENERIC_SQL = {
    "not_null": "select {column} from {model} where {column} is null",
    "unique": "select {column} as unique_field, count(*) as n_records from {model} "
    "where {column} is not null group by {column} having count(*) > 1",
}


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")


@dataclass(frozen=True)
class Exited:
    exit_code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Shop:
    def __init__(self, folder, name="shop", state=None):
        self.folder, self.name = folder, name
        self.state = str(state or folder / ".mac-agent" / "state.db")
        self.target_path = folder / "target"
        self.target = "prod"
        # When dbt last ran.
        self.now = datetime(2025, 3, 2, 6, tzinfo=UTC)
        # Manifest entries by name. Edit them freely between runs.
        self.nodes = {}
        self._last = {}
        self.target_path.mkdir(parents=True)
        (folder / "dbt_project.yml").write_text(f"name: {name}\nprofile: {name}\n")
        # sources.json does not name its target, so the profile has to. It describes no warehouse.
        (folder / "profiles.yml").write_text(json.dumps({name: {"target": "prod", "outputs": {"prod": {}}}}))
        self._stock()

    # The project

    def source(self, name, *, freshness=False, **config):
        source, table = name.split(".")
        rule = {"count": 1 if freshness else None, "period": "day" if freshness else None}
        self._add("source", table, "models/sources.yml", None, config, key=name, schema=source).update(
            unique_id=f"source.{self.name}.{name}",
            fqn=[self.name, source, table],
            source_name=source,
            identifier=table,
            loaded_at_field="loaded_at" if freshness else None,
            freshness={"warn_after": {"count": None, "period": None}, "error_after": rule, "filter": None},
        )

    def seed(self, name, **config):
        self._add("seed", name, f"seeds/{name}.csv", "", {"materialized": "seed", **config})

    def model(self, path, sql, *, kind="model", schema="main", **config):
        """`path` is a name, with any folders under models/ before it."""
        name, config = path.rpartition("/")[2], {"materialized": "table", **config}
        self._add(kind, name, f"{kind}s/{path}.sql", sql, config, schema=schema)

    def test(self, name, sql, **config):
        self._add("test", name, f"tests/{name}.sql", sql, {"severity": "ERROR", **config})

    def generic(self, test, on, column=None, arguments=None, **config):
        """Returns the test's name, such as `unique_fct_orders_order_id`."""
        namespace, _, test = test.rpartition(".")
        name = "_".join(filter(None, ("source" * ("." in on), test, on.replace(".", "_"), column)))
        code = f"{{{{ test_{test}(**_dbt_generic_test_kwargs) }}}}"
        node = self._add("test", name, "models/schema.yml", code, {"severity": "ERROR", **config})
        kwargs = {**({"column_name": column} if column else {}), **(arguments or {})}
        kwargs["model"] = f"{{{{ get_where_subquery({_call(on)}) }}}}"
        node["depends_on"]["nodes"] = self._refs(" ".join(map(str, kwargs.values())))
        node.update(
            unique_id=f"{node['unique_id']}.{hashlib.md5(repr(kwargs).encode()).hexdigest()[-10:]}",
            column_name=column,
            attached_node=None if "." in on else self.id(on),
            test_metadata={"name": test, "kwargs": kwargs, "namespace": namespace or None},
        )
        return name

    def unit_test(self, name, model, **config):
        node = self._add("unit_test", name, "models/schema.yml", None, config)
        node.update(unique_id=f"unit_test.{self.name}.{model}.{name}", model=model, given=[], expect={})
        node["depends_on"] = {"macros": [], "nodes": [self.id(model)]}

    def exposure(self, name, *reads, owner="Finance"):
        node = self._add("exposure", name, "models/schema.yml", None, {})
        node.update(type="dashboard", owner={"email": None, "name": owner})
        node["depends_on"] = {"macros": [], "nodes": [self.id(each) for each in reads]}

    def meta(self, name, **meta):
        node = self.nodes[name]
        node["config"]["meta"] = node["meta"] = {**node["config"]["meta"], **meta}

    def remove(self, *names):
        for name in names:
            del self.nodes[name]

    def configure(self, **settings):
        (self.folder / "mac-agent.yaml").write_text(json.dumps(settings))

    def id(self, name):
        return self.nodes[name]["unique_id"]

    # dbt

    def build(self, statuses=None, *, command="build", select=None, after=timedelta(days=1), **args):
        """Writes the manifest and the results. What is not in `statuses` passes, or is skipped as dbt would.

        A status is dbt's word, or a pair of it and the failing rows or the message: `("fail", 40)`.
        """
        statuses = {self.id(name): status for name, status in (statuses or {}).items()}
        chosen = None if select is None else {self.id(name) for name in select}
        nodes = {node["unique_id"]: node for node in self.nodes.values()}
        parents = {key: node.get("depends_on", {}).get("nodes", []) for key, node in nodes.items()}
        # In a build, a node also waits for the tests on its parents, and for its own unit tests.
        waits = {key: list(read) for key, read in parents.items()}
        above = {}
        for key in TopologicalSorter(parents).static_order():
            above[key] = set(parents[key]).union(*(above[parent] for parent in parents[key]))
        for test in (key for key in nodes if command == "build" and nodes[key]["resource_type"] in _TESTS):
            if test.startswith("unit_test."):
                waits[parents[test][0]].append(test)
                waits[test] = parents[parents[test][0]]
            for key in nodes:
                if nodes[key]["resource_type"] not in _TESTS and set() < set(parents[test]) <= above[key]:
                    waits[key].append(test)
        results, stopped = [], set()
        for key in TopologicalSorter(waits).static_order():
            node, kind = nodes[key], nodes[key]["resource_type"]
            if stopped.intersection(waits[key]):
                stopped.add(key)
            runs = kind != "source" and node["config"].get("materialized") != "ephemeral"
            if runs and kind in _RUNS.get(command, (kind,)) and (chosen is None or key in chosen):
                passed = "pass" if kind in _TESTS else "no-op" if kind == "exposure" else "success"
                results.append(self._result(node, statuses.get(key, "skipped" if key in stopped else passed)))
                if results[-1]["status"] in ("error", "fail"):
                    stopped.add(key)
        metadata = self._invoke(after, {each["unique_id"]: each["compiled_code"] for each in results})
        args = {"which": command, "invocation_command": f"dbt {command}", "target": self.target, **args}
        self._last = {"metadata": metadata("run-results/v6"), "results": results, "args": args}
        self._write("run_results", {**self._last, "elapsed_time": 1.0})

    def retry(self, statuses=None, **args):
        again = {r["unique_id"] for r in self._last["results"] if r["status"] in ("error", "fail", "skipped")}
        self.build(
            statuses,
            command=self._last["args"]["which"],
            select=[name for name in self.nodes if self.id(name) in again],
            **{"after": timedelta(minutes=10), "invocation_command": "dbt retry", **args},
        )

    def freshness(self, statuses, *, hours_old=50, after=timedelta(minutes=5)):
        """Writes sources.json for just these sources, and like dbt rewrites the manifest uncompiled."""
        metadata = self._invoke(after, {})
        results = [
            {
                "unique_id": self.id(name),
                "max_loaded_at": (self.now - timedelta(hours=hours_old)).isoformat(),
                "snapshotted_at": self.now.isoformat(),
                "max_loaded_at_time_ago_in_s": hours_old * 3600.0,
                "status": status,
                "criteria": self.nodes[name]["freshness"],
                **_bookkeeping(),
            }
            for name, status in statuses.items()
        ]
        self._write("sources", {"metadata": metadata("sources/v3"), "results": results, "elapsed_time": 1.0})

    # mac-agent

    def record(self, statuses=None, **options):
        self.build(statuses, **options)
        return self.triage()

    def triage(self, **options):
        return triage(self.workspace(), **options)

    def workspace(self):
        return Workspace.locate(self.folder, self.folder, state=self.state)

    def cli(self, *args):
        return run_cli(*args, "--project-dir", self.folder, "--state", self.state)

    @contextmanager
    def ledger(self):
        with (
            Store(self.state) as store,
            store.reading(environment(store, self.name, self.target)) as project_state,
        ):
            yield project_state

    def incidents(self, *, closed=False):
        with self.ledger() as project_state:
            return closed_incidents(project_state) if closed else open_incidents(project_state)

    def failing(self):
        """The names of each open incident's checks, sorted."""
        return sorted(sorted(w.failure.label for w in each.failing.values()) for each in self.incidents())

    def stored(self):
        """Every row of the store, by table."""
        with Store(self.state) as store, store.transaction(write=False) as connection:
            return {t.name: connection.execute(t.select()).all() for t in schema.metadata.sorted_tables}

    def _stock(self):
        self.source("raw.orders", freshness=True)
        self.source("raw.customers", freshness=True)
        self.source("finance.ledger")
        self.seed("countries")
        self.model(
            "staging/stg_orders", "select order_id, customer_id, amount from {{ source('raw', 'orders') }}"
        )
        self.model("staging/stg_customers", "select customer_id, code from {{ source('raw', 'customers') }}")
        self.model("marts/fct_orders", "select order_id, customer_id, amount from {{ ref('stg_orders') }}")
        self.model("marts/fct_revenue", "select sum(amount) as revenue from {{ ref('fct_orders') }}")
        self.model(
            "marts/dim_customers",
            "select customer_id, country from {{ ref('stg_customers') }} join {{ ref('countries') }} using (code)",
        )
        self.exposure("board_deck", "fct_revenue")
        # Stop
        self.generic("unique", "fct_orders", "order_id")
        self.generic("unique", "dim_customers", "customer_id")
        # Pause
        self.generic("not_null", "stg_orders", "amount")
        self.test(
            "revenue_ties_to_ledger",
            "select revenue from {{ ref('fct_revenue') }} "
            "where revenue <> (select sum(amount) from {{ source('finance', 'ledger') }})",
        )
        # Go, when it warns
        self.generic("not_null", "raw.customers", "email", severity="warn")

    def _add(self, kind, name, path, code, config, *, key=None, schema="main"):
        config = {"enabled": True, "meta": {}, "tags": [], **config}
        node = self.nodes[key or name] = {
            "unique_id": f"{kind}.{self.name}.{name}",
            "resource_type": kind,
            "name": name,
            "package_name": self.name,
            "original_file_path": path,
            "fqn": [self.name, *path.split("/")[1:-1], name],
            "config": config,
        }
        if kind != "unit_test":
            node.update(meta=config["meta"], tags=config["tags"], description="")
        if kind not in ("unit_test", "exposure"):
            has_table = kind != "test" and config.get("materialized") != "ephemeral"
            relation = f'"{self.name}"."{schema}"."{name}"' if has_table else None
            node.update(database=self.name, schema=schema, relation_name=relation, columns={})
        if code is not None:
            node.update(alias=name, raw_code=code, depends_on={"macros": []})
        if code:
            node["depends_on"]["nodes"], node["language"] = self._refs(code), "sql"
        return node

    def _refs(self, code):
        return list(dict.fromkeys(self.id(_name(found)) for found in _REF.finditer(code)))

    def _compile(self, node):
        code = node.get("raw_code")
        if generic := node.get("test_metadata"):
            model = f"{{{{ {_REF.search(generic['kwargs']['model'])[0]} }}}}"
            template = _GENERIC_SQL.get(generic["name"], "select * from {model} where false")
            code = template.format(model=model, column=node["column_name"])
        ctes = {}

        def relation(found):
            parent = self.nodes[_name(found)]
            if not parent["relation_name"]:
                ctes[f"__dbt__cte__{parent['name']}"] = self._compile(parent)
            return parent["relation_name"] or f"__dbt__cte__{parent['name']}"

        sql = re.sub(rf"\{{\{{ ?{_REF.pattern} ?\}}\}}", relation, code or "")
        inlined = ", ".join(f"{name} as ({body})" for name, body in ctes.items())
        return (f"with {inlined} " + re.sub(r"^\s*with\b", ",", sql) if ctes else sql) or None

    def _result(self, node, status):
        status, detail = status if isinstance(status, tuple) else (status, None)
        failures, message = {"pass": 0}.get(status), {"success": "OK"}.get(status)
        if status in ("fail", "warn"):
            failures = detail or 3
            message = f"Got {failures} results, configured to {status} if != 0"
        elif status == "error":
            where = f"{node['resource_type']} {node['name']} ({node['original_file_path']})"
            message = f"Runtime Error in {where}\n  {detail or 'Binder Error: column not found'}"
        sql = None if status == "skipped" else self._compile(node)
        return {
            "unique_id": node["unique_id"],
            "status": status,
            "message": message,
            "failures": failures,
            "compiled": None if node["resource_type"] in ("seed", "exposure") else bool(sql),
            "compiled_code": sql,
            "relation_name": node["relation_name"] if node["resource_type"] == "model" else None,
            "batch_results": None,
            **_bookkeeping(),
        }

    def _invoke(self, after, compiled):
        """Moves the clock and writes the manifest. Returns what makes the metadata of this invocation's files."""
        self.now += after
        invocation = str(uuid.uuid4())

        def metadata(kind):
            return {
                "dbt_schema_version": f"https://schemas.getdbt.com/dbt/{kind}.json",
                "dbt_version": "1.11.0",
                "generated_at": f"{self.now:%Y-%m-%dT%H:%M:%S.%fZ}",
                "invocation_id": invocation,
                "env": {},
            }

        manifest = {section: {} for section in ("nodes", "sources", "exposures", "unit_tests", "macros")}
        for node in self.nodes.values():
            sql = compiled.get(node["unique_id"])
            section = manifest.get(f"{node['resource_type']}s", manifest["nodes"])
            section[node["unique_id"]] = node | ({"compiled": True, "compiled_code": sql} if sql else {})
        about = {**metadata("manifest/v12"), "project_name": self.name, "adapter_type": "duckdb"}
        self._write("manifest", {"metadata": about, **manifest})
        return metadata

    def _write(self, name, content):
        (self.target_path / f"{name}.json").write_text(json.dumps(content))


def run_cli(*args):
    """`mac-agent ARGS` in this process, through the same entry point as the installed command."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["mac-agent", *map(str, args)]),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as exited,
    ):
        main()
    return Exited(exited.value.code or 0, out.getvalue(), err.getvalue())


def _name(found):
    return found[1] or f"{found[2]}.{found[3]}"


def _call(name):
    return "source('{}', '{}')".format(*name.split(".")) if "." in name else f"ref('{name}')"


def _bookkeeping():
    return {"timing": [], "thread_id": "Thread-1 (worker)", "execution_time": 0.1, "adapter_response": {}}
