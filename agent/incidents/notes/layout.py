"""What a note says and in what order. The renderers add only their own formatting."""

import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ....matrix.terms import Tier
from ...classify.failure import Failure
from ..findings import BuildCount, Confidence, Finding, Report, RowCounts

_CONFIDENCE = {
    Confidence.CONFIRMED: "cause confirmed",
    Confidence.LIKELY: "cause likely, not confirmed",
    Confidence.UNKNOWN: "cause unknown",
}
_BARS = "▁▂▃▄▅▆▇█"
_CHART_POINTS = 20
# Remarks say who decided and whether anyone was paged, so the tightest layout keeps as many as any.
_REMARKS = 6


@dataclass(frozen=True)
class NoteSection:
    """With one line, it reads as `title: line`."""

    title: str
    lines: tuple[str, ...]
    # Figures that the lines also give, for a renderer that can draw them.
    chart: RowCounts | None = None
    # The names that the line lists, for a renderer that can notify people.
    people: tuple[str, ...] = ()
    sql: str | None = None


@dataclass(frozen=True)
class NoteLayout:
    """Plain text throughout, free of control characters. Only `sql` has line breaks."""

    headline: str
    tier: Tier
    # Accepted, resolved or merged: this note asks nothing more of its reader.
    settled: bool
    verdict: str
    remarks: tuple[str, ...]
    explanation: tuple[str, ...]
    sections: tuple[NoteSection, ...]
    footer: str


@dataclass(frozen=True)
class LayoutLimits:
    """How many items a list shows, and how many characters a piece of text."""

    names: int
    sentences: int
    word_length: int
    sentence_length: int
    sql_length: int


BRIEF = LayoutLimits(names=5, sentences=3, word_length=90, sentence_length=260, sql_length=2000)
TIGHT = LayoutLimits(names=3, sentences=1, word_length=50, sentence_length=150, sql_length=500)
_EVIDENCE = replace(BRIEF, sentence_length=600)
# Cuts nothing, and adds the evidence.
FULL = LayoutLimits(*[sys.maxsize] * 5)


def lay_out(report: Report, limits: LayoutLimits, *, update: bool = False) -> NoteLayout:
    """An `update` follows an earlier note on the same incident."""
    finding, note = report.finding, report.finding.note
    page = _Page(limits)
    headline = page.sentence(note.headline.text) or "Checks failed."
    labels = ["UPDATE"] * update + [report.state.upper()] * (report.state != "open")
    explanation = page.sentences([claim.text for claim in note.explanation])
    sections = [
        _failures(finding.failures, page),
        *_row_counts(finding.row_counts, page),
        NoteSection("Path", _path(finding.path, page)),
        *_impact(finding, page),
        NoteSection("Ruled out", page.sentences([claim.text for claim in finding.ruled_out])),
        NoteSection("Could not see", page.sentences(finding.blind_spots)),
        _next_step(finding, page),
        *(_evidence(finding, page) if limits is FULL else ()),
    ]
    remarks = page.sentences(report.remarks, at_least=_REMARKS)
    where = f"{page.name(report.project)} ({page.name(report.target)})"
    when = f"{report.at:%Y-%m-%d %H:%M %Z}".strip()
    return NoteLayout(
        headline=f"{', '.join(labels)}: {headline}" if labels else headline,
        tier=finding.tier,
        settled=report.state not in ("open", "rejected"),
        verdict=f"{finding.tier.upper()} · {_CONFIDENCE[finding.cause.confidence]} · {where} · {when}",
        explanation=explanation,
        sections=tuple(section for section in sections if section.lines),
        remarks=remarks,
        footer=_footer(report, page),
    )


def lay_out_evidence(finding: Finding) -> tuple[NoteSection, ...]:
    """Each piece on one line, with its whole query."""
    return tuple(_evidence(finding, _Page(_EVIDENCE)))


class _Page:
    """Fits text to the limits, and remembers whether anything was lost."""

    def __init__(self, limits: LayoutLimits) -> None:
        self.limits = limits
        self.cut = False

    def sentence(self, text: str) -> str:
        # Long words go first, so that a huge name cannot push the figures out of its sentence.
        words = (self._shorten(word, self.limits.word_length) for word in _printable(text).split())
        return self._shorten(" ".join(words), self.limits.sentence_length)

    def name(self, text: str) -> str:
        return self._shorten(self.sentence(text), self.limits.word_length)

    def sentences(self, texts: Sequence[str], at_least: int = 0) -> tuple[str, ...]:
        room = max(self.limits.sentences, at_least)
        return (*filter(None, map(self.sentence, texts[:room])), *self.more(len(texts) - room))

    def names(self, texts: Sequence[str]) -> tuple[str, ...]:
        shown = filter(None, map(self.name, texts[: self.limits.names]))
        return (*shown, *self.more(len(texts) - self.limits.names))

    def more(self, left_out: int) -> tuple[str, ...]:
        if left_out <= 0:
            return ()
        self.cut = True
        return (f"and {left_out:,} more",)

    def _shorten(self, text: str, length: int) -> str:
        """Keep both ends: generated names, and error messages, differ at the end."""
        if len(text) <= length:
            return text
        self.cut = True
        tail = length // 3
        return f"{text[: length - tail - 1]}…{text[-tail:]}"


def _failures(failures: Sequence[Failure], page: _Page) -> NoteSection:
    groups: dict[tuple[Tier, str], list[Failure]] = {}
    for failure in sorted(failures, key=lambda failure: -failure.tier.rank):
        groups.setdefault((failure.tier, failure.rule), []).append(failure)
    shown = list(groups.items())[: page.limits.sentences]
    lines, room, left_out = [], page.limits.names, len(failures)
    for position, ((tier, rule), members) in enumerate(shown, 1):
        # A place is kept for each later group, so that a large one cannot hide the other rules.
        listed = members[: room - (len(shown) - position)]
        room -= len(listed)
        left_out -= len(listed)
        lines.append(f"{tier.title()}: {page.sentence(rule)}")
        lines += [f"  {_failure(failure, page)}" for failure in listed]
    title = "Failed check" if len(failures) == 1 else f"{len(failures):,} failed checks"
    return NoteSection(title, (*lines, *page.more(left_out)))


def _failure(failure: Failure, page: _Page) -> str:
    # dbt's count is of distinct values for some tests and of rows for others, so it is given no unit.
    size = f", {failure.size:,} found" if failure.size and failure.what == "test" else ""
    size += f" in {failure.rows:,} rows" if failure.rows and failure.rows > (failure.size or 0) else ""
    gap = "" if failure.gap is None else f", gap {_amount(failure.gap)}"
    message = f": {failure.message}" if failure.message else ""
    return page.sentence(f"{failure.label} ({failure.status}{size}{gap}){message}")


def _amount(value: float) -> str:
    # A gap between two rates is a small fraction, and must not read as zero.
    return f"{value:.3g}" if abs(value) < 1 else f"{value:,.2f}".removesuffix(".00")


def _row_counts(row_counts: RowCounts | None, page: _Page) -> Iterator[NoteSection]:
    if row_counts is None or not row_counts.counts:
        return
    label, counts = page.name(row_counts.label), row_counts.counts[-_CHART_POINTS:]
    *earlier, latest = (f"{count.rows:,}" for count in counts)
    if earlier:
        line = f"{_sparkline(counts)}  {', '.join(earlier)} → {latest}"
        yield NoteSection("Row counts", (f"{label}  {line}",), chart=RowCounts(label=label, counts=counts))
    else:
        yield NoteSection("Row counts", (f"{label}  {latest}, with no earlier count",))


def _sparkline(counts: Sequence[BuildCount]) -> str:
    # The scale spans at least 5% of the count, or one row in a million would look like a cliff.
    most = max(1, *(count.rows for count in counts))
    base = min(0.95 * most, *(count.rows for count in counts))
    return "".join(_BARS[round((count.rows - base) / (most - base) * (len(_BARS) - 1))] for count in counts)


def _path(path: Sequence[str], page: _Page) -> tuple[str, ...]:
    if len(path) < 2:
        return ()
    # However long the path, its two ends are what matter.
    between = page.more(len(path) - page.limits.names)
    start = path[:-1][: page.limits.names - 1]
    steps = [*map(page.name, start), *(f"({more})" for more in between), page.name(path[-1])]
    return (" → ".join(steps),)


def _impact(finding: Finding, page: _Page) -> Iterator[NoteSection]:
    exposures = [node.label for node in finding.affected if node.id.startswith("exposure.")]
    models = [node.label for node in finding.affected if not node.id.startswith("exposure.")]
    for title, labels, are_people in (
        ("Affected", models, False),
        ("Exposures", exposures, False),
        ("Owners", finding.owners, True),
        ("Subscribers", finding.subscribers, True),
    ):
        if names := page.names(labels):
            yield NoteSection(title, (", ".join(names),), people=names if are_people else ())


def _next_step(finding: Finding, page: _Page) -> NoteSection:
    step = page.sentence(finding.note.next_step)
    sql = _sql(finding.confirm_sql)
    if sql and len(sql) > page.limits.sql_length:
        # Part of a query is of no use.
        page.cut = True
        step, sql = f"{step} The query to confirm it is too long to show here.".strip(), None
    return NoteSection("Next step", (step or "Run this query.",) if step or sql else (), sql=sql)


def _evidence(finding: Finding, page: _Page) -> Iterator[NoteSection]:
    for evidence in finding.evidence:
        yield NoteSection(page.name(evidence.id), (page.sentence(evidence.says),), sql=_sql(evidence.sql))


def _footer(report: Report, page: _Page) -> str:
    note, incident = report.finding.note, page.name(report.incident)
    if note.author != "evidence":
        credit = f"written by {page.name(note.author)}, checked against the evidence"
    elif note.fallback:
        credit = f"written from the evidence alone: {page.sentence(note.fallback)}"
    else:
        credit = "written from the evidence alone"
    rest = f" · shortened; for the rest, run `mac-agent incidents {incident}`" if page.cut else ""
    return f"Incident {incident} · {credit}{rest}"


def _sql(sql: str | None) -> str | None:
    return _printable(sql or "").strip() or None


def _printable(text: str) -> str:
    """Drop what a terminal would obey, and the invisible characters that reorder or hide text."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", text)
    return "".join(c for c in text if c in "\n\t" or unicodedata.category(c) not in ("Cc", "Cf", "Cs"))
