"""The status in Prometheus's text format."""

from collections.abc import Iterator
from datetime import timedelta

from cfdb.results import Status


def prometheus(status: Status, schema: str) -> Iterator[str]:
    """A gauge for each field. A schema's name holds nothing that a label must escape."""
    values = vars(status) | {
        "pending_age": status.pending_age or timedelta(),
        "lock_holder": status.lock_holder or 0,
        "follow_problem": status.follow_problem is not None,
    }
    for name, value in values.items():
        if isinstance(value, timedelta):
            name, value = f"{name}_seconds", value.total_seconds()
        elif isinstance(value, list):
            value = len(value)
        if isinstance(value, int | float):
            yield f"# TYPE cfdb_{name} gauge"
            yield f'cfdb_{name}{{schema="{schema}"}} {value + 0}'
