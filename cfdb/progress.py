"""Progress bars on stderr for the long calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def stage(name: str, shown: bool) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the share of the stage that is done."""
    if not shown:
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn(f"{name:<22}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(name, total=None)
        yield lambda share: bar.update(task, total=1, completed=share)
        bar.update(task, total=1, completed=1)
