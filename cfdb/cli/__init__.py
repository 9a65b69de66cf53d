"""The `cfdb` command."""

import atexit
import gc
import re
import sys
from importlib import import_module
from typing import Any

from cfdb.errors import CfdbError

_PASSWORD = re.compile(r"(://[^:/\s]*:)\S*(?=@)|(password=)\S+")


def main() -> None:
    # Imports make many objects and no garbage. Searching them takes a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    import typer

    from cfdb.cli.app import HEADINGS, app, note
    from cfdb.cli.output import printable

    for module in HEADINGS:
        import_module(module)
    # Typer exports only this subclass of the error for a mistyped command line.
    usage_error: Any = typer.BadParameter.__base__
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], "cfdb", standalone_mode=False))
    except CfdbError as error:
        message, status = str(error), 1
    except typer.Abort:
        message, status = "Stopped.", 1
    except usage_error as error:
        message, status = f"{error.format_message().rstrip('.')}. See --help.", 2
    # A URL typed in the wrong place is quoted back.
    note("Error: " + printable(_PASSWORD.sub(r"\1\2***", message)))
    sys.exit(status)
