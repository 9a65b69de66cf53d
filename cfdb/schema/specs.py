"""Describes an option or a setting once, for SQL, Python and the command line."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, get_type_hints


@dataclass(frozen=True)
class Spec:
    sql_type: str
    meaning: str
    default: str = "NULL"  # as SQL
    between: tuple[float, float] | None = None
    choices: Sequence[str] = ()
    name: str = ""  # that of the field which it annotates

    @classmethod
    def of_fields(cls, fields: Any) -> list[Self]:
        """The spec of each field of a TypedDict, written as `name: Annotated[type, spec]`."""
        hints = get_type_hints(fields, include_extras=True)
        return [replace(hint.__metadata__[0], name=name) for name, hint in hints.items()]

    @property
    def check(self) -> str:
        """SQL that refuses a bad value of the variable that has its name."""
        value = f'"{self.name}"'
        if self.choices:
            return f"cfdb._check_choice({value}, ARRAY{list(self.choices)}, '{self.name}')"
        if self.between:
            low, high = self.between
            value = f"coalesce({value}, {low})" if self.default == "NULL" else value
            return f"cfdb._check_range({value}, {low}, {high}, '{self.name}')"
        return "NULL"
