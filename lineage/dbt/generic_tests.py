"""What a generic test of dbt, dbt_utils or dbt_expectations says, under one name for each kind."""

from dataclasses import dataclass
from typing import Any

from .project import Node

_KINDS = {
    "expect_column_values_to_not_be_null": "not_null",
    "expect_column_values_to_be_unique": "unique",
    "unique_combination_of_columns": "unique",
    "expect_compound_columns_to_be_unique": "unique",
    "expect_column_values_to_be_in_set": "accepted_values",
    "expect_column_values_to_be_between": "accepted_range",
}


@dataclass(frozen=True)
class GenericTest:
    """Its texts are SQL in the project's dialect, as the author wrote them."""

    kind: str
    columns: tuple[str, ...]
    # The rows that it judges, if not all.
    where: str | None
    arguments: dict[str, Any]

    @property
    def values(self) -> list[Any]:
        """Of `accepted_values`. Empty where a macro gives them."""
        values = self.arguments.get("values") or self.arguments.get("value_set")
        return values if self.kind == "accepted_values" and isinstance(values, list) else []

    @property
    def values_are_sql(self) -> bool:
        is_bare = False in (self.arguments.get("quote"), self.arguments.get("quote_values"))
        return is_bare and any(isinstance(each, str) for each in self.values)

    @property
    def condition(self) -> str:
        """Of `expression_is_true`, which on a column leaves out the column's name."""
        return " ".join((*self.columns, str(self.arguments.get("expression")))).strip()

    @property
    def bounds(self) -> list[tuple[str, str]]:
        """Of `accepted_range`: each comparison's sign, and what stands on its right."""
        arguments = self.arguments
        equal = "" if arguments.get("inclusive") is False or arguments.get("strictly") else "="
        ends = ((">", arguments.get("min_value")), ("<", arguments.get("max_value")))
        return [(sign + equal, str(bound)) for sign, bound in ends if bound is not None]


def read_generic(test: Node) -> GenericTest | None:
    """None for a singular test."""
    if not (spec := test.test) or not spec.generic:
        return None
    arguments = spec.arguments
    listed = arguments.get("combination_of_columns") or arguments.get("column_list") or spec.column
    columns = tuple(str(name) for name in (listed if isinstance(listed, list) else [listed]) if name)
    conditions = [str(each) for each in (test.config.get("where"), arguments.get("row_condition")) if each]
    where = " and ".join(f"({each})" for each in conditions) if len(conditions) > 1 else "".join(conditions)
    return GenericTest(_KINDS.get(spec.generic, spec.generic), columns, where or None, arguments)
