"""Workers for tests: one in this process that moves when told, and real ones in processes of their own."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from mac_agent.agent.worker.monitoring import WorkerMonitor
from mac_agent.agent.worker.worker import Worker
from mac_agent.tools.clients.queue import Queue
from mac_agent.tools.store import schema
from mac_agent.tools.store.database import Store
from mac_agent.tools.workspace import Workspace

STREAM, GROUP = "mac-agent", "workers"


@contextmanager
def worker_for(state, profiles_dir, folder):
    """It works in `folder`, which holds no dbt project."""
    folder.mkdir(exist_ok=True)
    workspace = Workspace.locate(folder, profiles_dir, state=state)
    with Store(workspace.state) as store, Queue(workspace.env, workspace.settings.queue) as queue:
        worker = Worker(workspace, store, queue, WorkerMonitor(store, queue.lag, None))
        worker.sweep()
        queue._create_group()
        yield worker


def start_worker(folder, state, profiles_dir, *, module="mac_agent", name="worker"):
    """`mac-agent worker` in `folder`, with its log in a file there."""
    folder.mkdir(exist_ok=True)
    flags = ["--state", state, "--profiles-dir", profiles_dir, "--listen", "127.0.0.1:0"]
    with (folder / f"{name}.log").open("a") as log:
        return subprocess.Popen(
            [sys.executable, "-m", module, "worker", *map(str, flags)],
            cwd=folder,
            stderr=log,
            env=os.environ
            | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), os.getenv("PYTHONPATH", "")])},
        )


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It did not happen."
        time.sleep(0.05)


def let_time_pass(state, minutes):
    """Ages the jobs, so that leases and waits run out."""
    jobs, span = schema.jobs, timedelta(minutes=minutes)
    with Store(state) as store, store.transaction() as connection:
        for job in connection.execute(jobs.select()).all():
            earlier = {
                "held_until": job.held_until and job.held_until - span,
                "published_at": job.published_at - span,
            }
            connection.execute(jobs.update().where(jobs.c.id == job.id).values(**earlier))
