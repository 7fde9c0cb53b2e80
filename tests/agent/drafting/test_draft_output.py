import random
import shutil
from dataclasses import replace

import pytest

from mac_agent.agent.drafting.files import output
from mac_agent.agent.drafting.forms import compile_matrix
from mac_agent.agent.drafting.suite import CheckStatus
from mac_agent.errors import MacError
from support.drafting_lab import FILLED, snapshot, subject_of

KEYED = {"id": "C2", "scope": "column", "basis": "absolute", "rule": "One row each.", "unique": ["id"]}
REWORDED = FILLED | {"rule": "Never blank."}


def write(lab, *checks, force=False, at="matrix/orders.yaml", **more):
    usual = lab.folder / "matrix/orders.yaml"
    before = usual.exists() and usual.read_text()
    subject = subject_of(lab, *checks, **more)
    if lab.folder / at != usual:
        subject = replace(subject, matrix_path=usual.rename(lab.folder / at))
        lab.write({usual: before} if before else {})
    drafts = [replace(draft, status=CheckStatus.PROVEN) for draft in compile_matrix(subject)]
    plan = output.plan_output(subject, drafts, force=force)
    output.apply(plan.changes, lab.folder)
    return plan


def sql_file(plan):
    return next(path for path in plan.files if path.suffix == ".sql")


def files(lab):
    return {path: seen for path, seen in snapshot(lab.folder).items() if "matrix" not in path.parts[-2:]}


def test_the_users_files_lose_nothing_and_a_second_run_changes_nothing(orders_lab):
    theirs = files(orders_lab)
    assert write(orders_lab, FILLED, KEYED).changes
    once = files(orders_lab)

    assert not write(orders_lab, FILLED, KEYED).changes
    assert files(orders_lab) == once
    assert theirs.items() <= once.items()


def test_the_files_are_those_of_the_last_matrix_whatever_came_before(orders_lab):
    chance = random.Random(5)
    checks = [
        FILLED | {"id": f"C{n}", "not_null": [name]} for n, name in enumerate(["id", "amount", "status"])
    ]
    for _ in range(8):
        chosen = chance.sample(checks, chance.randrange(4))
        plan = write(orders_lab, *chosen)

        assert len(plan.files) == 2 * len(chosen)
        assert set(orders_lab.folder.glob("tests/**/*.*")) == set(plan.files)


@pytest.mark.parametrize("checks", [[FILLED], [REWORDED], []])
@pytest.mark.parametrize("edit", ["{}-- mine\n", "-- mine\n{}"])
def test_an_edited_file_goes_only_by_force(orders_lab, checks, edit):
    path = sql_file(write(orders_lab, FILLED))
    path.write_text(edit.format(path.read_text()))

    assert write(orders_lab, *checks).edited == (path,)
    assert "mine" in path.read_text()

    write(orders_lab, *checks, force=True)
    assert "mine" not in path.read_text() if checks else not path.exists()


def test_line_endings_are_no_edit(orders_lab):
    path = sql_file(write(orders_lab, FILLED))
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))

    assert not write(orders_lab, FILLED).changes
    assert [change.action for change in write(orders_lab, REWORDED).changes] == ["update", "update"]


def test_a_moved_file_is_kept_up_where_it_is(orders_lab):
    path = sql_file(write(orders_lab, FILLED))
    moved = path.rename(orders_lab.folder / "tests" / path.name)

    assert moved in write(orders_lab, REWORDED).files
    assert "Never blank." in moved.read_text() and not path.exists()


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_name_that_the_user_has_taken_is_refused_even_by_force(orders_lab, elsewhere):
    subject = subject_of(orders_lab, FILLED, KEYED)
    drafts = [replace(draft, status=CheckStatus.PROVEN) for draft in compile_matrix(subject)]
    path = sql_file(output.plan_output(subject, drafts, force=False))
    orders_lab.write({f"tests/{path.name}" if elsewhere else path: "select 1 where false"})

    with pytest.raises(MacError, match="was not drafted for orders"):
        output.plan_output(subject, drafts, force=True)


def test_two_models_suites_leave_each_other_alone(orders_lab):
    ours = write(orders_lab, KEYED).files
    theirs = write(orders_lab, KEYED, model="stg_orders").files
    write(orders_lab)

    assert not any(path.exists() for path in ours)
    assert theirs and all(path.exists() for path in theirs)


@pytest.mark.parametrize("checks", [[KEYED], [REWORDED]])
@pytest.mark.parametrize(
    ("first", "second"),
    [("matrix/orders.yaml", "matrix/more.yaml"), ("more.txt", "matrix/orders.yaml")],
)
def test_a_second_matrix_replaces_the_first_ones_tests_only_by_force(orders_lab, first, second, checks):
    write(orders_lab, FILLED, at=first)
    before = snapshot(orders_lab.folder / "tests")

    with pytest.raises(MacError, match=f"check C1 in {first}"):
        write(orders_lab, *checks, at=second)

    assert snapshot(orders_lab.folder / "tests") == before
    assert write(orders_lab, *checks, at=second, force=True).changes


def test_a_matrix_that_is_moved_takes_its_tests_along(orders_lab):
    first = write(orders_lab, FILLED, KEYED, at="matrix/old.yaml")
    (orders_lab.folder / "matrix/old.yaml").unlink()

    assert write(orders_lab, FILLED, KEYED, at="matrix/new.yaml").files == first.files
    assert len(write(orders_lab, FILLED, at="matrix/new.yaml").changes) == 2


def test_an_edited_frozen_test_keeps_its_snapshot(orders_lab):
    frozen = {"value": "sum(amount)", "date": "cast(status as date)", "period": "month"}
    plan = write(orders_lab, {"id": "A1", "scope": "aggregate", "basis": "temporal", "frozen": frozen})
    memory, test = plan.files
    test.write_text(f"{test.read_text()}-- mine\n")

    write(orders_lab)

    assert "snapshots" in memory.parts and memory.exists()


@pytest.mark.parametrize("failing_step", range(0, 8, 2))
def test_a_failure_at_any_step_changes_nothing(orders_lab, monkeypatch, failing_step):
    write(orders_lab, FILLED, KEYED)
    before = files(orders_lab)
    steps = iter(range(99))

    def move(source, target):
        if next(steps) == failing_step:
            raise OSError(28, "No space left on device")
        shutil.move(source, target)

    monkeypatch.setattr(output, "move", move)
    with pytest.raises(MacError, match="Nothing was changed"):
        write(orders_lab, REWORDED, KEYED | {"id": "C3"})

    assert files(orders_lab) == before
