"""The one way in which hot loops are compiled."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering sums is what lets reductions vectorise. Compiled code never holds NaN or infinity.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "nnan"},
    "no_cfunc_wrapper": True,
}


def compiled(function: Function) -> Function:
    """Compile on first call, release the GIL, and cache on disk where a folder is writable."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Numba found no folder to write to.
        return numba.njit(**_OPTIONS)(function)


class _CompilationNotice(event.Listener):
    """Explains the pause of a first run. Loading from the cache raises no event."""

    announced = False

    def on_start(self, event: Any) -> None:
        ours = event.data["dispatcher"].py_func.__module__.startswith("costspan.")
        if ours and not self.announced:
            self.announced = True
            logging.getLogger("costspan").info(
                "Compiling the fast loops for this machine. Later runs reuse them."
            )

    def on_end(self, event: Any) -> None:
        """Only the start is worth a message."""


event.register("numba:compile", _CompilationNotice())
