"""The vars that each node reads, with what the project's files set them to."""

import hashlib
import re
from collections.abc import Collection, Mapping
from typing import Any

from .project import Node, Project

# Stands for a var whose name is worked out in Jinja, and so could be any.
ANY = "*"
_VAR = re.compile(r"""\bvar(?:\.has_var)?\s*\(\s*(?:\\*(['"])([^'"\\]+)\\*\1\s*[,)])?""")


def var_names(code: str) -> set[str]:
    return {name or ANY for _, name in _VAR.findall(code)} if "var" in code else set()


def add_vars(project: Project, declared: Mapping[Any, Any], passed: Collection[str]) -> None:
    """Gives each node a digest of the vars that it reads, but for those `passed` with --vars.

    `declared` is unrendered, so a var that is set from the environment stays the same from run to run.
    """
    packages = {node.package for node in project.nodes.values()}
    shared = {str(name): value for name, value in declared.items() if name not in packages}
    for node in project.nodes.values():
        if node.var_names:
            own = declared.get(node.package)
            node.vars = _digests(node, shared | (own if isinstance(own, dict) else {}), passed)


def _digests(node: Node, values: Mapping[Any, Any], passed: Collection[str]) -> dict[str, str]:
    digests: dict[str, str] = {}
    seen, waiting = set[str](), list(node.var_names)
    while waiting:
        if (name := waiting.pop()) in seen or name in passed:
            continue
        seen.add(name)
        if name == ANY:
            waiting += map(str, values)
            continue
        text = repr(values.get(name))
        # A var may hold a password.
        digests[name] = hashlib.sha256(text.encode()).hexdigest()[:16]
        waiting += var_names(text)
    return digests
