"""Shows on standard error how far a long command has got."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stepwell.cli.output import console, remark

_LINE_EVERY = 5  # seconds, where there is no terminal for a bar


@contextmanager
def progress(doing: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share that is done."""
    from rich.progress import Progress

    screen, last = console(stderr=True), time.monotonic()

    def write_line(done: float) -> None:
        nonlocal last
        if time.monotonic() - last >= _LINE_EVERY:
            last = time.monotonic()
            remark(f"{doing}: {done:.0%}")

    if not screen.is_interactive:
        remark(doing)
        yield write_line
        return
    with Progress(console=screen, transient=True, refresh_per_second=2) as bar:
        task = bar.add_task(doing, total=1)
        yield lambda done: bar.update(task, completed=done)
