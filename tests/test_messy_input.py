"""Damaged artifacts and awkward surroundings get a clear error: no traceback, and nothing changed."""

import json
import os
import signal

import pytest

from support.drafting_lab import snapshot
from support.process import finish, run_process, start_process
from support.shop import run_cli

STOP = "unique_fct_orders_order_id"
CATALOG = {
    "metadata": {"dbt_schema_version": "https://schemas.getdbt.com/dbt/catalog/v1.json"},
    "nodes": {"model.shop.fct_orders": {"columns": {}}},
}
# Each has the other's top-level keys.
TWINS = {"manifest": "catalog", "catalog": "manifest", "run_results": "sources", "sources": "run_results"}
DAMAGE = {
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:90]),
    "empty": lambda path: path.write_bytes(b""),
    "half written": lambda path: path.write_bytes(path.read_bytes()[:90] + bytes(400)),
    "marked": lambda path: path.write_text(path.read_text(), encoding="utf-8-sig"),
    "its twin": lambda path: path.write_bytes(path.with_stem(TWINS[path.stem]).read_bytes()),
    "a folder": lambda path: (path.unlink(), path.mkdir()),
}
READERS = [
    ["triage"],
    ["publish"],
    ["lineage"],
    ["coverage"],
    ["audit"],
    ["init-matrix", "fct_orders"],
    ["trace", "fct_orders", "order_id=1"],
]


@pytest.fixture
def failed(shop, monkeypatch):
    """All four files, of a run with a Stop that has not been triaged."""
    shop.record()
    shop.freshness({"raw.orders": "pass", "raw.customers": "pass"})
    shop.build({STOP: "fail"})
    (shop.target_path / "catalog.json").write_text(json.dumps(CATALOG))
    (shop.folder / "m.yaml").write_text("model: fct_orders\n")
    monkeypatch.chdir(shop.folder)
    return shop


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", TWINS)
def test_every_command_names_a_damaged_artifact_and_changes_nothing(failed, name, damage):
    path = failed.target_path / f"{name}.json"
    DAMAGE[damage](path)
    # With a project at hand, some commands would compile it afresh.
    (failed.folder / "dbt_project.yml").unlink()
    before = snapshot(failed.folder)

    # The catalog is not worth a page, and lineage has no use for freshness.
    spared = {"catalog": ("triage", "publish"), "sources": ("lineage",)}.get(name, ())
    for command in [each for each in READERS if each[0] not in spared]:
        done = run_cli(*command, "--target-path", failed.target_path)
        assert (done.exit_code, done.out) == (2, "") and str(path) in done.err, command
    # Where the build itself can be read, it is remembered as one that could not be recorded.
    after = {path: each for path, each in snapshot(failed.folder).items() if "unrecorded" not in path.parts}
    assert after == before and (name == "sources" or after == snapshot(failed.folder))


@pytest.mark.parametrize(("command", "damage"), [("triage", "cut short"), ("publish", "a folder")])
def test_a_damaged_catalog_does_not_cost_a_page(failed, pager_api, command, damage):
    DAMAGE[damage](failed.target_path / "catalog.json")

    done = failed.cli(command, "--dry-run")
    failed.cli(command)

    assert done.exit_code == 0 and "without the catalog" in done.out
    assert len(pager_api.pages) == 1


def test_damaged_results_do_not_open_the_gate(failed):
    DAMAGE["cut short"](failed.target_path / "run_results.json")

    done = failed.cli("gate", "fct_orders")

    assert done.exit_code == 2 and "run_results.json" in done.err


@pytest.mark.parametrize(
    "command",
    [
        ["triage", "--state", "m.yaml/state.db"],
        ["publish", "--state", "m.yaml/state.db"],
        ["init-matrix", "fct_orders", "--output", "m.yaml/new.yaml"],
        ["init-matrix", "fct_orders", "--output", "target", "--force"],
    ],
    ids=" ".join,
)
def test_a_place_that_cannot_be_written_is_named(failed, command):
    (failed.folder / "dbt_project.yml").unlink()

    done = run_cli(*command, "--target-path", failed.target_path)

    assert done.exit_code == 2 and command[-1 - ("--force" in command)].partition("/")[0] in done.err


def test_a_note_is_printed_in_an_ascii_locale(shop, monkeypatch):
    shop.test("größe_stimmt", "select 1 from {{ ref('fct_orders') }}")
    shop.build({"größe_stimmt": "fail"})
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)

    done = run_process(shop, "triage")

    assert done.exit_code == 0 and "größe_stimmt" in done.out


def test_a_closed_pipe_ends_the_command_quietly(failed, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)

    done = run_process(failed, "triage", "--format", "json", stdout=writer)

    os.close(writer)
    assert done.exit_code == 1 and "pipe" not in done.err


def test_ctrl_c_ends_the_command_quietly_and_changes_no_state(failed):
    stored = failed.stored()
    manifest = failed.target_path / "manifest.json"
    manifest.unlink()
    os.mkfifo(manifest)
    process = start_process(failed, "triage")

    # Opening a named pipe waits until the command is reading it.
    with manifest.open("w"):
        process.send_signal(signal.SIGINT)
        done = finish(process)

    assert done.exit_code == 130 and failed.stored() == stored
