"""Brings the project's drafted files into line with a suite, and touches nothing else."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from difflib import unified_diff
from enum import StrEnum
from pathlib import Path
from shutil import move
from tempfile import TemporaryDirectory

from ....errors import MacError
from ....tools.compiled_project import project_files
from ..suite import Draft, Subject
from .other_matrices import matrix_name, refuse_anothers_files
from .render import render
from .stamp import read_stamp, read_text, stamped


class FileAction(StrEnum):
    """What a run does to one file."""

    ADD = "add"
    UPDATE = "update"
    REMOVE = "remove"
    UNCHANGED = "unchanged"


@dataclass(frozen=True)
class FileChange:
    """One file's text before and after a run."""

    path: Path
    # None where there is no file.
    before: str | None
    after: str | None

    @property
    def action(self) -> FileAction:
        if self.before is None:
            return FileAction.ADD
        return FileAction.REMOVE if self.after is None else FileAction.UPDATE

    def diff(self, root: Path) -> str:
        name = shown(self.path, root)
        old, new = ((text or "").splitlines(keepends=True) for text in (self.before, self.after))
        sides = ("/dev/null" if self.before is None else f"a/{name}", f"b/{name}" if new else "/dev/null")
        return "".join(unified_diff(old, new, *sides))


@dataclass(frozen=True)
class FilePlan:
    """The files that a run will change, and those that it will leave alone."""

    # Every file of the suite, changed or not.
    files: tuple[Path, ...]
    changes: tuple[FileChange, ...]
    # Files that a person has edited, which stay as they are.
    edited: tuple[Path, ...]
    # What was drafted earlier for checks that have no test today, by check. It is no part of the suite.
    kept: dict[str, list[Path]]


def plan_output(subject: Subject, drafts: Sequence[Draft], *, force: bool) -> FilePlan:
    root, model = subject.project_dir, subject.model.label
    stamps = {path: read_stamp(path) for path in sorted(project_files(root))}
    own = {path: stamp for path, stamp in stamps.items() if stamp and stamp.model == model}
    # dbt refuses two tests of one name, so a file that was moved is kept up where it now is.
    moved = {path.name: path for path in own}
    wanted: dict[Path, str] = {}
    for path, text in _rendered(subject, drafts):
        wanted.setdefault(path if path in own else moved.get(path.name, path), text)
    _refuse_collisions([path for path in wanted if path not in own], list(stamps), subject)

    waiting = {d.check.id.lower(): d.check.id for d in drafts if d.status and not d.status.is_written}
    by_hand = "".join(read_text(path) for path, stamp in own.items() if stamp.edited and not force)
    kept: dict[str, list[Path]] = {}
    changes, edited = [], []
    for path in sorted({*wanted, *own}):
        stamp = own.get(path)
        if stamp and path not in wanted and stamp.check.lower() in waiting:
            kept.setdefault(waiting[stamp.check.lower()], []).append(path)
        elif stamp and stamp.edited and not force:
            edited.append(path)
        # An edited `frozen` test stays, and cannot run without its snapshot.
        elif path in wanted or f"ref('{path.stem}')" not in by_hand:
            changes += change_to(path, wanted.get(path))
    if not force:
        replaced = {change.path: own[change.path] for change in changes if change.path in own}
        refuse_anothers_files(subject, replaced, removed=replaced.keys() - wanted.keys())
    return FilePlan(tuple(sorted(wanted)), tuple(changes), tuple(edited), kept)


def change_to(path: Path, text: str | None) -> list[FileChange]:
    before = read_text(path) if path.exists() else None
    return [FileChange(path, before, text)] if before != text else []


def apply(changes: Sequence[FileChange], root: Path) -> None:
    """All of the changes, or after any failure or interrupt none."""
    if not changes:
        return
    path = root
    try:
        # Inside the project, so that each step is a rename within one file system.
        with TemporaryDirectory(prefix=".mac-agent-", dir=root) as scratch, ExitStack() as undo:
            for number, change in enumerate(changes):
                path = change.path
                _swap(change, Path(scratch, str(number)), undo)
            undo.pop_all()
    except OSError as error:
        raise MacError(
            f"{path} cannot be written: {error.strerror}. Nothing was changed. Check its permissions and the free disk space."
        ) from None


def shown(path: Path, root: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _rendered(subject: Subject, drafts: Sequence[Draft]) -> Iterator[tuple[Path, str]]:
    matrix = matrix_name(subject)
    for draft in drafts:
        if draft.status and draft.status.is_written:
            for name, text in render(draft, subject).items():
                path, text = subject.project_dir / name, text.replace("\r\n", "\n").replace("\r", "\n")
                yield path, stamped(text, path.suffix, subject.model.label, draft.check.id, matrix)


def _refuse_collisions(new: Sequence[Path], present: Sequence[Path], subject: Subject) -> None:
    # dbt names a test after its file, whatever the folder, and some file systems ignore case.
    names = {path.name.lower(): path for path in present if path.suffix == ".sql"}
    for path in new:
        if other := path if os.path.lexists(path) else names.get(path.name.lower()):
            raise MacError(
                f"{other} was not drafted for {subject.model.label}, and a drafted file needs its name. "
                "Rename it, or give the check another id. Nothing was changed."
            )


def _swap(change: FileChange, spare: Path, undo: ExitStack) -> None:
    path, old = change.path, spare.with_suffix(".old")
    if change.before is not None:
        move(path, old)
        undo.callback(move, old, path)
    if change.after is not None:
        for folder in reversed(path.parents):
            if not folder.exists():
                folder.mkdir()
                undo.callback(folder.rmdir)
        spare.write_text(change.after, encoding="utf-8", newline="\n")
        move(spare, path)
        undo.callback(path.unlink)
