"""What Claude is told about a model: SQL, names and types, and never a row."""

import json
import re
from typing import Any

from ...lineage.dbt.project import Node
from .suite import Subject

MAX_RELATIONS = 40


def model_context(subject: Subject, task: dict[str, Any]) -> str:
    model, lineage, matrix = subject.model, subject.lineage, subject.matrix
    types = _columns(model, subject)
    about = {
        "dialect": subject.project.dialect or subject.project.adapter,
        "model": {
            "name": model.label,
            "description": model.description,
            "grain": matrix.grain,
            "sql": model.sql or model.raw_code,
            "columns": types,
            "computed_from": {
                name: sorted(f"{subject.project.label(each.node)}.{each.name}" for each in output.sources)
                for name, output in lineage.step(model.id).outputs.items()
            },
        },
        "system_of_record": {name: each.systems for name, each in matrix.system_of_record.items()},
        "relations": {
            node.label: {
                "kind": node.kind,
                "description": node.description,
                "columns": _columns(node, subject),
            }
            for node in _neighbours(subject, json.dumps(task))
        },
    }
    return json.dumps(about | task, ensure_ascii=False)


def _columns(node: Node, subject: Subject) -> dict[str, str]:
    return node.columns or dict.fromkeys(subject.lineage.step(node.id).outputs or node.documented, "")


def _neighbours(subject: Subject, task: str) -> list[Node]:
    """The relations that a rule is likeliest to mean: those that it names, then the nearest."""
    project, model = subject.project, subject.model
    words = set(re.findall(r"[^\W_]{4,}", task.lower()))
    parents = set(project.parents(model.id))
    family = project.downstream(parents) | project.upstream(parents)

    def distance(node: Node) -> tuple[bool, bool, int, bool, str]:
        named = node.label in subject.matrix.system_of_record or node.label in task
        shared = len(words.intersection(node.name.lower().split("_")))
        return not named, node.id not in parents, -shared, node.id not in family, node.id

    others = [node for node in project.nodes.values() if node.is_data and node is not model]
    return sorted(others, key=distance)[:MAX_RELATIONS]
