"""The `cfdb` command."""

import sys
from importlib import import_module

from cfdb.errors import CfdbError

# Each registers its commands, in the order that --help lists them.
_COMMANDS = "files", "reads", "writes", "admin", "evaluating", "insights", "following", "operating"


def main() -> None:
    for module in _COMMANDS:
        import_module(f"cfdb.cli.{module}")
    from cfdb.cli.app import app
    from cfdb.cli.output import printable

    try:
        app()
    except CfdbError as error:
        sys.exit(f"Error: {printable(str(error))}")
