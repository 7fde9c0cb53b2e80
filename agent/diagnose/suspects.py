"""A suspect is something that changed, with the ways to take it back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from sqlglot import exp

from ..incidents.findings import CauseKind


class Precision(IntEnum):
    """How little an undo touches besides the fault. The less, the more its success proves."""

    # Leaves out a whole batch, and with it anything else that was wrong there.
    BATCH = 1
    # Leaves out just the odd rows.
    ROWS = 2
    # Puts a value, a key or the SQL back.
    EXACT = 3


@dataclass(frozen=True, eq=False)
class Intervention:
    # To follow "With": "the last good SQL of orders".
    says: str
    node: str
    # Stands in for the node. Its own table, where it names it, is read as stored.
    query: exp.Query
    precision: Precision
    # True if it is the undo, not a guess at one, so that its failure clears the suspect.
    is_sure: bool = False
    # True for the node's rows that it touches, where those are known.
    rows: exp.Expr | None = None
    # The node without the undo, where that is not its stored table.
    control: exp.Query | None = None


@dataclass(frozen=True, eq=False)
class Hypothesis:
    node: str
    kind: CauseKind
    # The change and its size, as a sentence with no full stop.
    says: str
    # From 0 to 1: how surely this is a change and not the relation's usual behaviour.
    strength: float
    column: str | None = None
    # A short query that shows it.
    shown_by: exp.Query | None = None
    undos: tuple[Intervention, ...] = ()
    # Exact amounts by which it moved the data, to set against a failure's gap: {"the sum of amount": -120.5}.
    sizes: Mapping[str, float] = field(default_factory=dict)
    # It concerns whole rows, so it matters whichever columns are read.
    whole_rows: bool = False
    # Its undo would clear the failure whatever had brought it about, as dropping orphans does.
    is_symptom: bool = False
    # Another fault that would look just the same, as a sentence. With one, nothing can confirm this.
    doubt: str | None = None
    # Its SQL changed though its code did not.
    is_recompiled: bool = False
    # Where the usual one for its kind would mislead.
    next_step: str | None = None
