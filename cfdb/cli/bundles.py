"""Lets several commands share a set of options."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from typer import Option

from cfdb.cli.app import note
from cfdb.errors import InvalidInput

Command = Callable[..., None]


def repeated(meaning: str) -> Any:
    """An option that is given once for each id or tag, since those may hold commas."""

    def note_commas(values: list[str] | None) -> list[str] | None:
        for value in values or []:
            if "," in value:
                note(f"Taking {value!r} as one value. For several, repeat the option.")
        return values

    return Option(help=f"{meaning}; repeat the option.", callback=note_commas)


def taking(*bundles: Command) -> Callable[[Command], Command]:
    """Adds each bundle's parameters to a command, which gets those given in its **options."""

    def decorate(command: Command) -> Command:
        own = list(inspect.signature(command).parameters.values())[:-1]
        shared = {
            name: parameter
            for bundle in bundles
            for name, parameter in inspect.signature(bundle).parameters.items()
        }

        @functools.wraps(command)
        def run(**given: Any) -> None:
            unset = {name for name in shared if given[name] in (None, [])}
            command(**{name: value for name, value in given.items() if name not in unset})

        run.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in [*own, *shared.values()]}
        return run

    return decorate


def numbers_by_name(pairs: list[str], example: str) -> dict[str, float]:
    """Reads arguments such as dune=5."""
    try:
        return {name: float(value) for name, value in (pair.rsplit("=", 1) for pair in pairs)}
    except ValueError:
        raise InvalidInput(f"Write each as a name, = and a number, such as {example}.") from None
