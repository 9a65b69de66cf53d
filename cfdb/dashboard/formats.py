"""The templates' filters. A missing number is a dash."""

import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any


def _or_dash(show: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda value: "\N{EN DASH}" if value is None or value != value else show(value)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _moment(value: datetime) -> str:
    return f"{value.astimezone(UTC):%Y-%m-%d %H:%M}"


def _duration(value: timedelta) -> str:
    seconds = value.total_seconds()
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


FILTERS = {
    "number": _or_dash(_number),
    "amount": _or_dash(lambda value: f"{value:,.2f}" if abs(value) >= 0.1 else f"{value:.2g}"),
    "score": _or_dash("{:z.3f}".format),
    "percent": _or_dash("{:.1%}".format),
    "change": _or_dash(lambda value: f"{value:+,.1%}".replace("-", "\N{MINUS SIGN}")),
    "moment": _or_dash(_moment),
    "duration": _or_dash(_duration),
    "plain": _plain,
}
