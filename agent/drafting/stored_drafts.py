"""What Claude has already written for a matrix, in a file beside it that can be committed."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from ...errors import MacError
from ...matrix.checks import Check
from ...matrix.terms import Basis, Scope
from .files.stamp import digest
from .llm_answer import Answer


class Accepted(BaseModel):
    # The Claude model that wrote it.
    author: str
    answer: Answer


class Suggestion(BaseModel):
    scope: Scope
    basis: Basis
    rule: str
    why: str


class Review(BaseModel):
    suggestions: list[Suggestion]


class Memory(BaseModel):
    """Each entry is keyed by what Claude was asked."""

    model_config = ConfigDict(extra="forbid")

    drafts: dict[str, Accepted] = {}
    reviews: dict[str, Review] = {}

    def as_text(self) -> str | None:
        return self.model_dump_json(indent=2) + "\n" if self.drafts or self.reviews else None


def memory_path(matrix_path: Path) -> Path:
    # Not YAML, which dbt would try to read if the matrix lies among the models.
    return matrix_path.absolute().with_suffix(".drafts.json")


def read_memory(path: Path) -> Memory:
    try:
        return Memory.model_validate_json(path.read_bytes()) if path.exists() else Memory()
    except (OSError, ValidationError):
        raise MacError(
            f"{path} cannot be read as mac-agent's kept drafts. Restore it from git, or move it away to draft again."
        ) from None


def key_of(check: Check, model: str) -> str:
    """A check's id and tier, and the wrapping of its words, change nothing that it means."""
    return digest(model, check.scope, check.basis, check.rule.split(), check.when)
