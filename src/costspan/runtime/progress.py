"""Show a progress bar on standard error."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_showing = threading.Lock()


@contextmanager
def progress(title: str, total: float, verbose: int | bool) -> Iterator[Callable[..., None]]:
    """Yield ``advance(steps=1)``. Only the outermost bar is drawn."""
    if not verbose or not _showing.acquire(blocking=False):
        yield lambda steps=1: None
        return
    try:
        from rich.console import Console
        from rich.progress import Progress

        console = Console(stderr=True)
        if console.is_terminal or console.is_jupyter:
            with Progress(console=console, transient=True, redirect_stdout=False) as bar:
                task = bar.add_task(title, total=total)
                yield lambda steps=1: bar.advance(task, steps)
        else:
            console.print(f"{title}...", markup=False, highlight=False)
            yield lambda steps=1: None
    finally:
        _showing.release()


@contextmanager
def progress_by_share(title: str, verbose: int | bool) -> Iterator[Callable[[float], None]]:
    """Yield ``reached(share)``, for work that knows how far it is. The bar never goes back."""
    done = 0.0

    def reached(share: float) -> None:
        nonlocal done
        advance(max(share - done, 0))
        done = max(share, done)

    with progress(title, 1, verbose) as advance:
        yield reached
