"""When two column names are the same name, by a dialect's rules."""

from sqlglot import Dialect, exp
from sqlglot.dialects.dialect import NormalizationStrategy

# sqlglot describes MySQL's table names, which keep their case; its column names do not.
# For an unknown warehouse, ignoring case is what lets its catalog match its SQL.
_IGNORE_CASE = frozenset({"", "mysql", "doris", "starrocks", "singlestore"})
_NAMED = (exp.Column, exp.ColumnDef)


class Spelling:
    """A dialect's rules for the letter case and quoting of column names."""

    def __init__(self, dialect: str) -> None:
        strategy = Dialect.get_or_raise(dialect).normalization_strategy
        self.dialect = dialect
        self._ignores_case = dialect in _IGNORE_CASE or strategy.name.startswith("CASE_INSENSITIVE")
        self.folds_up = strategy.name.endswith("UPPERCASE")
        self._keeps_case = strategy is NormalizationStrategy.CASE_SENSITIVE and not self._ignores_case

    def written(self, name: exp.Expr) -> str:
        """The key of a name as SQL has it."""
        if isinstance(name, _NAMED):
            name = name.this
        return self.held(name.name) if name.args.get("quoted") else self.unquoted(name.name)

    def held(self, name: str) -> str:
        """The key of a name as the warehouse holds it."""
        if not self._ignores_case:
            return name
        return name.upper() if self.folds_up else name.lower()

    def unquoted(self, name: str) -> str:
        if self._keeps_case:
            return name
        return name.upper() if self.folds_up else name.lower()
