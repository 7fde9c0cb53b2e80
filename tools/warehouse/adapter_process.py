"""The child process behind AdapterSession. All that it uses of dbt is private API."""

import os
import pickle
import sys
import threading
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from math import ceil
from multiprocessing import get_context
from types import SimpleNamespace
from typing import Any

from .base import Unreachable
from .duck import harmless, is_local_file, once_unlocked


def serve() -> None:
    """Answers each request with (error, answer), until the parent closes the pipe."""
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    requests = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    # An adapter that prompts for a code must not read the requests.
    sys.stdin = None
    connection = Connection()
    while requests.peek(1):
        method, *arguments = pickle.load(requests)
        try:
            answer = pickle.dumps((None, getattr(connection, method)(*arguments)))
        except Exception as error:
            answer = pickle.dumps((error if isinstance(error, Unreachable) else str(error), None))
        answers.write(answer)
        answers.flush()


class Connection:
    """The child process's connection to the warehouse."""

    def __init__(self) -> None:
        self._adapter: Any = None
        self._held = ExitStack()

    def open(self, name: str, raw_profile: dict[str, Any], target: str) -> None:
        self._adapter = self._adapter or _adapter_for(name, raw_profile, target)
        once_unlocked(self._connect)

    def run(self, sql: str, seconds: float) -> tuple[list[str], list[tuple[Any, ...]]]:
        begin = _read_only_transaction(self._adapter.type(), seconds)
        timer = threading.Timer(seconds, self._cancel)
        timer.start()
        try:
            for statement in begin:
                self._adapter.execute(statement)
            _, table = self._adapter.execute(sql, fetch=True)
            return list(table.column_names), [tuple(row) for row in table.rows]
        finally:
            timer.cancel()
            # A transaction left open would keep dbt from replacing the tables that it read.
            try:
                if begin:
                    self._adapter.execute("rollback")
            except Exception:
                self.release()

    def is_open(self) -> bool:
        connection = self._adapter.connections.get_if_exists()
        return bool(connection and connection.state == "open")

    def release(self) -> None:
        with suppress(Exception):
            self._held.close()
        self._adapter.cleanup_connections()
        # Only this frees a DuckDB file.
        if close_all := getattr(self._adapter.connections, "close_all_connections", None):
            close_all()

    def _connect(self) -> None:
        self.release()
        self._held.enter_context(self._adapter.connection_named("mac-agent"))
        _ = self._adapter.connections.get_thread_connection().handle
        if self._adapter.type() == "postgres":
            # The adapter sets the profile's role inside a transaction, and a rollback would undo it.
            self._adapter.execute("commit")

    def _cancel(self) -> None:
        """As dbt does on Ctrl-C, so that the warehouse stops working and billing too."""
        with suppress(Exception), self._adapter.connection_named("mac-agent-cancel"):
            self._adapter.cancel_open_connections()


def _read_only_transaction(adapter: str, seconds: float) -> list[str]:
    """Other warehouses have no such mode, and rely on the guard on the tree and the user's role."""
    if adapter in ("postgres", "redshift"):
        return ["begin read only", f"set local statement_timeout = {ceil(seconds * 1000)}"]
    return ["begin transaction read only"] if adapter == "duckdb" else []


def _adapter_for(name: str, raw_profile: dict[str, Any], target: str) -> Any:
    from dbt.adapters.factory import get_adapter_class_by_name
    from dbt.config.profile import Profile
    from dbt.config.renderer import ProfileRenderer
    from dbt.flags import set_flags
    from dbt_common.context import set_invocation_context

    set_invocation_context(os.environ)
    flags: Any = SimpleNamespace(LOG_CACHE_EVENTS=False)
    set_flags(flags)
    renderer = ProfileRenderer({})
    kind = renderer.render_value(raw_profile["outputs"][target]["type"])
    if not find_spec(f"dbt.adapters.{kind}"):
        raise Unreachable(
            f"dbt's {kind} adapter is not installed beside mac-agent. Run `pip install dbt-{kind}`."
        )
    profile = Profile.from_raw_profiles({name: raw_profile}, name, renderer, target_override=target)
    if kind == "duckdb":
        _keep_files_read_only(profile.credentials)
    config: Any = SimpleNamespace(
        credentials=profile.credentials,
        profile_name=name,
        target_name=target,
        threads=1,
        query_comment=None,
        cli_vars={},
        target_path="target",
        project_name="mac_agent",
        quoting={},
        log_cache_events=False,
        flags={},
    )
    adapter_class: Any = get_adapter_class_by_name(kind)
    return adapter_class(config, get_context("spawn"))


def _keep_files_read_only(credentials: Any) -> None:
    """dbt-duckdb opens every file for writing, and creates one that is missing."""
    credentials.settings = harmless(credentials.settings)
    credentials.config_options = harmless(credentials.config_options)
    if is_local_file(credentials.path):
        credentials.config_options["access_mode"] = "READ_ONLY"
    for attachment in credentials.attach or ():
        if is_local_file(attachment.path):
            attachment.read_only = True
            (attachment.options or {}).pop("read_only", None)


if __name__ == "__main__":
    serve()
