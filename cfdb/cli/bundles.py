"""Lets several commands share a set of options."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from cfdb.cli.app import note
from cfdb.errors import InvalidInput
from cfdb.ranking import options

Command = Callable[..., None]

# The options that give numbers by name, as in --boost sale=2.
_EXAMPLES = {option.name: option.example for option in options.OPTIONS if option.example}


def repeated(meaning: str) -> Any:
    """An option that is given once for each id or tag, since those may hold commas."""

    def note_commas(values: list[str] | None) -> list[str] | None:
        for value in values or []:
            if "," in value:
                note(f"Taking {value!r} as one value. For several, repeat the option.")
        return values

    return Option(help=f"{meaning}; repeat the option.", callback=note_commas)


def options_of(fields: Any) -> inspect.Signature:
    """A bundle of the list options in one of the TypedDicts of ranking/options.py."""
    types = {"text": str, "integer": int, "float8": float, "boolean": bool}

    def parameter(spec: options.Option) -> inspect.Parameter:
        flags = [f"--{spec.name.replace('_', '-')}", *[f"-{spec.name}"] * (len(spec.name) == 1)]
        meaning = f"{spec.meaning}: {', '.join(spec.choices)}" if spec.choices else spec.meaning
        if spec.name in _EXAMPLES:
            meaning += f", as in {spec.example}"
        option = Option(*flags, help=f"{meaning}.") if spec.sql_type in types else repeated(meaning)
        kind: Any = types.get(spec.sql_type, list[str]) | None
        hint = Annotated[kind, option]
        return inspect.Parameter(
            spec.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint
        )

    return inspect.Signature(list(map(parameter, options.Option.in_order(fields))))


def taking(*bundles: Command | inspect.Signature) -> Callable[[Command], Command]:
    """Adds each bundle's parameters to a command, which gets those given in its **options."""

    def decorate(command: Command) -> Command:
        own = list(inspect.signature(command).parameters.values())[:-1]
        shared: dict[str, inspect.Parameter] = {}
        for bundle in bundles:
            shared |= (inspect.signature(bundle) if callable(bundle) else bundle).parameters
        for parameter in own:  # A command's own form of an option stands.
            shared.pop(parameter.name, None)

        @functools.wraps(command)
        def run(**given: Any) -> None:
            unset = {name for name in shared if given[name] in (None, [])}
            for name in (shared.keys() & _EXAMPLES) - unset:
                given[name] = numbers_by_name(given[name], _EXAMPLES[name])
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
