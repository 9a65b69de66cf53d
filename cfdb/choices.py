"""Refuses a name that is not among the known ones."""

from collections.abc import Collection

from cfdb.errors import InvalidInput


def refuse_unknown(options: Collection[str], known: Collection[str]) -> None:
    for option in options:
        if option not in known:
            raise InvalidInput(f"Unknown option {option!r}. Choose from {', '.join(known)}.")


def require_choice(value: object, choices: Collection[str], name: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InvalidInput(f"{name} must be one of {', '.join(choices)}, not {value!r:.60}.")
