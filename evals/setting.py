"""The conditions under which an eval runs triage."""

from enum import StrEnum


class EvalSetting(StrEnum):
    """What triage may read, and what it remembers."""

    DEFAULT = "default"
    # Scans are off, as they are by default on a warehouse that bills by scan.
    BILLED = "billed"
    # No history is stored, and there is no git.
    FIRST_DAY = "first-day"

    @property
    def has_history(self) -> bool:
        return self is not EvalSetting.FIRST_DAY
