"""Progress bars and notes on standard error. Silent unless a caller asks for them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from srplr.tabular import printable


class Reporter:
    def __init__(self, enabled: bool = False) -> None:
        self._console = Console(stderr=True, quiet=not enabled, markup=False, highlight=False)

    def say(self, lines: str) -> None:
        text = "\n".join(map(printable, lines.split("\n")))
        self._console.print(text, soft_wrap=True, emoji=False)

    @contextmanager
    def bar(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        """Yield a function that advances the bar, which only a terminal shows."""
        if self._console.quiet or not self._console.is_terminal:
            yield lambda _: None
            return
        columns = TextColumn(label, markup=False), BarColumn(), TimeRemainingColumn()
        with Progress(*columns, console=self._console, transient=True) as progress:
            task = progress.add_task(label, total=total)
            yield lambda amount: progress.advance(task, amount)


SILENT = Reporter()
