"""Environments by name, for tests that reach into the store."""

from mac_agent.lineage.dbt.project import Project
from mac_agent.tools.store.environments import open_environment


def environment(store, project="shop", target="prod"):
    """The one of that project and target, which is created if need be."""
    return open_environment(store, Project(project, "", {}), target, [])
