"""Work that is done again and again, and that no failure may end."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...errors import MacError

log = logging.getLogger(__name__)

_LAST_TURN_SECONDS = 10
_REMIND_SECONDS = 60


@contextmanager
def repeating(work: Callable[[], object], seconds: float) -> Iterator[None]:
    """Calls `work` on a thread of its own, with a wait of `seconds` before each call."""
    stop, turn = threading.Event(), ErrorLoggingTask(work)

    def repeat() -> None:
        while not stop.wait(seconds):
            turn()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_LAST_TURN_SECONDS)


class ErrorLoggingTask:
    """Calls `work` and says whether it worked. A failure that lasts is logged once a minute."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._work = work
        self._quiet_until = 0.0

    def __call__(self) -> bool:
        try:
            self._work()
        except Exception as error:
            if time.monotonic() >= self._quiet_until:
                self._quiet_until = time.monotonic() + _REMIND_SECONDS
                log.warning("Will try again: %s", error, exc_info=not isinstance(error, MacError))
            return False
        self._quiet_until = 0.0
        return True
