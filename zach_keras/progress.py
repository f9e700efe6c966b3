"""Progress on standard error: a live bar in a terminal, an occasional line in a log."""

import contextlib
import datetime
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

OnProgress = Callable[[float, float], None]
"""Called with the work done and the total."""

LOG_INTERVAL_SECONDS = (20, 600)
"""A log gets a line for each third of the work, but no sooner and no later than this."""

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


@contextlib.contextmanager
def progress(description: str, enabled: bool = True) -> Iterator[OnProgress]:
    """Yield a function that reports progress, shown with the time left."""
    if not enabled:
        yield lambda done, total: None
    elif console.is_terminal:
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            TextColumn("left"),
        )
        with Progress(*columns, console=console, transient=True, speed_estimate_period=600) as bar:
            task = bar.add_task(description, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
    else:
        yield _log_lines(description)


def _log_lines(description: str) -> OnProgress:
    start = shown = time.monotonic()
    first: float | None = None
    thirds_shown = 0

    def report(done: float, total: float) -> None:
        nonlocal first, start, shown, thirds_shown
        now = time.monotonic()
        if first is None:  # Start-up says nothing about the pace.
            first, start, shown = done, now, now
        if not first < done < total:
            return
        soonest, latest = LOG_INTERVAL_SECONDS
        thirds = int(3 * done / total)
        if now - shown >= (soonest if thirds > thirds_shown else latest):
            left = datetime.timedelta(
                seconds=round((now - start) * (total - done) / (done - first))
            )
            console.print(f"{description}: {done / total:.0%}, {left} left")
            shown, thirds_shown = now, thirds

    return report
