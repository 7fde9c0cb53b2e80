"""What goes into a first matrix."""

from dataclasses import dataclass, field
from typing import Any

from ....matrix.terms import Basis, Layer, Scope


@dataclass(frozen=True)
class Proposal:
    """A check for the first matrix, taken from an existing test or from the model's SQL."""

    scope: Scope
    basis: Basis
    rule: str
    # The keys of a check other than its id, cell and rule.
    form: dict[str, Any]
    # The existing test that it repeats. Without one it was read off the model's SQL.
    test: str | None = None


@dataclass(frozen=True)
class Remark:
    """An existing test that stays as it is, or why something has no check."""

    scope: Scope
    basis: Basis
    text: str
    is_test: bool = False


@dataclass
class Outline:
    """The content of a first matrix, before it is written as YAML."""

    model: str
    layer: Layer
    description: str
    grain: tuple[str, ...] = ()
    records: dict[str, Any] = field(default_factory=dict)
    checks: list[Proposal] = field(default_factory=list)
    # Sound only on a condition that the project does not show, so written as comments.
    held_back: list[Proposal] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
