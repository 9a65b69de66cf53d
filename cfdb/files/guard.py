"""Keeps a spreadsheet from running a CSV cell as a formula, in a way that loading undoes."""

import re

# Leading apostrophes count too, so that text which already looks guarded comes back whole.
_RISKY = r"'*(?:[\t\r]|[ \t\r\n]*[=+\-@])"
GUARDED = f"^'({_RISKY})"
_needs_guard = re.compile(rf"(?!-[0-9.]+\Z){_RISKY}").match


def guard_cell(text: str) -> str:
    return f"'{text}" if _needs_guard(text) else text
