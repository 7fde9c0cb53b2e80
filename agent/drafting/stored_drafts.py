"""What Claude has already written for a matrix, in a file beside it that can be committed."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from ...errors import MacError
from ...matrix.checks import Check
from ...matrix.terms import Basis, Scope
from .files.stamp import digest
from .llm_answer import DraftedAnswer


class StoredDraft(BaseModel):
    """Claude's accepted answer for one check in words."""

    # The Claude model that wrote it.
    author: str
    answer: DraftedAnswer


class Suggestion(BaseModel):
    """A check that the matrix lacks."""

    scope: Scope
    basis: Basis
    rule: str
    why: str


class StoredReview(BaseModel):
    """The result of reviewing a matrix."""

    suggestions: list[Suggestion]


class StoredDrafts(BaseModel):
    """The contents of a `.drafts.json` file. Each entry's key is a hash of what Claude was asked."""

    model_config = ConfigDict(extra="forbid")

    drafts: dict[str, StoredDraft] = {}
    reviews: dict[str, StoredReview] = {}

    def as_text(self) -> str | None:
        return self.model_dump_json(indent=2) + "\n" if self.drafts or self.reviews else None


def stored_drafts_path(matrix_path: Path) -> Path:
    # Not YAML, which dbt would try to read if the matrix lies among the models.
    return matrix_path.absolute().with_suffix(".drafts.json")


def read_stored_drafts(path: Path) -> StoredDrafts:
    try:
        return StoredDrafts.model_validate_json(path.read_bytes()) if path.exists() else StoredDrafts()
    except (OSError, ValidationError):
        raise MacError(
            f"{path} cannot be read as a file of stored drafts. Restore it from git, or move it away to draft again."
        ) from None


def key_of(check: Check, model: str) -> str:
    """A check's id and tier, and the wrapping of its words, change nothing that it means."""
    return digest(model, check.scope, check.basis, check.rule.split(), check.when)
