"""Coverage as titled tables, which the terminal and Markdown both show."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ....lineage.columns.drawing import printable
from ....lineage.dbt.generic_tests import read_generic
from ....matrix.terms import Basis, Scope
from ....wording import counted
from .model import ALL_CELLS, CellState, Coverage, ModelCoverage, percent

MAX_ROWS = 20
MAX_GRIDS = 5
MAX_TEXT = 400
_MARKS = {CellState.SKIPPED: "-", CellState.PLANNED: "+", CellState.UNDECIDED: "."}
_LEGEND = (
    "A letter marks a tested basis: Absolute, Source, Production, Reconciliation, Temporal or Human. "
    "It is in lower case if the test's cell was guessed. "
    "A cell with no test is skipped (-), planned (+) or undecided (.)."
)


class ProjectText(str):
    """Text from the user's project, which no format may take for its own markup."""


@dataclass(frozen=True)
class CoverageSection:
    """One titled table of the coverage report."""

    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


def headline(coverage: Coverage) -> str:
    if not coverage.models:
        return "The project has no models to measure."
    layers = ", ".join(f"{layer} {percent(own)}%" for layer, own in coverage.layers.items())
    return f"{coverage.percent}% of cells have a test or a reason to skip ({layers})."


def sections(coverage: Coverage, *, named: bool, everything: bool) -> Iterator[CoverageSection]:
    for section in _sections(coverage, named):
        if (cut := len(section.rows) - MAX_ROWS) > 0 and not everything:
            note = f"{cut:,} more not shown. Pass --all to see every row. {section.note}".strip()
            yield replace(section, rows=section.rows[:MAX_ROWS], note=note)
        elif section.rows:
            yield section


def _sections(coverage: Coverage, named: bool) -> Iterator[CoverageSection]:
    models = coverage.models
    if named and len(models) <= MAX_GRIDS:
        yield from map(_grid, models)
    elif models:
        yield _project_grid(coverage)
        yield _gaps(coverage)
        rows = [_row(model) for model in models]
        yield CoverageSection(
            "Models, worst gold first", ("model", "layer", "tests", "cells", *Scope), rows, _LEGEND
        )
    yield _sources(coverage)
    yield CoverageSection(
        "Cells skipped with a reason",
        ("model", "cell", "reason"),
        [
            (_project_text(model.node.label), " x ".join(at), _project_text(reason))
            for model in models
            for at, reason in model.skipped.items()
        ],
    )
    yield _guesses(coverage)
    yield CoverageSection("Notices", ("problem",), [(_project_text(notice),) for notice in coverage.notices])


def _grid(model: ModelCoverage) -> CoverageSection:
    # Bases run down the side: six columns would not fit in 80 characters.
    rows = [
        (basis, *(str(model.counts[scope, basis] or model.state((scope, basis))) for scope in Scope))
        for basis in Basis
    ]
    notes = [
        f"It is a {model.layer} model, with a test or a reason to skip in {model.decided} of {len(ALL_CELLS)} cells."
    ]
    if model.empty_scopes:
        notes.append(f"These scopes have no test: {', '.join(model.empty_scopes)}.")
    if model.absolute_only:
        notes.append(
            "All its tests are Absolute: none compares it with its sources, another system or its past."
        )
    if model.planned:
        notes.append("A planned cell counts once draft-tests has written its test and dbt has parsed it.")
    return CoverageSection(_project_text(model.node.label), ("tests", *Scope), rows, " ".join(notes))


def _project_grid(coverage: Coverage) -> CoverageSection:
    rows = [(basis, *(f"{coverage.counts[scope, basis]:,}" for scope in Scope)) for basis in Basis]
    note = f"This leaves out {counted(coverage.tests_elsewhere, 'test')} of other models or sources."
    return CoverageSection("Tests by cell", ("tests", *Scope), rows, note if coverage.tests_elsewhere else "")


def _gaps(coverage: Coverage) -> CoverageSection:
    layers = coverage.layers
    gaps = {
        "in all": [len(own) for own in layers.values()],
        "with no test": [sum(not model.tests for model in own) for own in layers.values()],
        "Absolute only": [sum(model.absolute_only for model in own) for own in layers.values()],
    } | {
        f"empty {scope} scope": [sum(scope in model.empty_scopes for model in own) for own in layers.values()]
        for scope in Scope
    }
    rows = [(gap, *(f"{count:,}" for count in counts)) for gap, counts in gaps.items()]
    return CoverageSection("Gaps", ("models", *layers), rows)


def _row(model: ModelCoverage) -> tuple[str, ...]:
    sure = {test.position for test in model.tests if test.cell.sure}

    def mark(scope: Scope, basis: Basis) -> str:
        letter = basis[0].upper() if (scope, basis) in sure else basis[0]
        return _MARKS.get(model.state((scope, basis)), letter)

    return (
        *(
            _project_text(model.node.label),
            model.layer,
            f"{len(model.tests):,}",
            f"{model.decided}/{len(ALL_CELLS)}",
        ),
        *(ProjectText("".join(mark(scope, basis) for basis in Basis)) for scope in Scope),
    )


def _sources(coverage: Coverage) -> CoverageSection:
    tables: dict[str, list[str]] = defaultdict(list)
    for source in coverage.sources_without_system:
        tables[source.source_name or ""].append(source.name)
    rows = [
        (
            _project_text(name),
            f"{len(own):,}",
            _project_text(", ".join([*own[:3], "..."] if own[3:] else own)),
        )
        for name, own in sorted(tables.items(), key=lambda item: -len(item[1]))
    ]
    note = "Set meta.mac.system_of_record on the source, or name it under system_of_record in a matrix."
    return CoverageSection("Sources with no system of record", ("source", "tables", "such as"), rows, note)


def _guesses(coverage: Coverage) -> CoverageSection:
    # One custom generic test may be used a hundred times, and is the same guess each time.
    alike = Counter(
        (
            generic.name if (generic := read_generic(test.node)) else test.node.label,
            test.position,
            test.cell.why,
        )
        for test in coverage.tests
        if not test.cell.sure
    )
    rows = [
        (_project_text(name), f"{uses:,}", " x ".join(at), why)
        for (name, at, why), uses in alike.most_common()
    ]
    note = "To replace a guess, give the test a scope and a basis under config.meta.mac."
    return CoverageSection("Tests placed by a guess", ("test", "uses", "cell", "why"), rows, note)


def _project_text(text: str) -> ProjectText:
    text = printable(" ".join(text.split()))
    return ProjectText(f"{text[:MAX_TEXT]}..." if text[MAX_TEXT:] else text)
