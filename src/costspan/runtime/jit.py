"""Compile hot loops with Numba, always with the same options and cache."""

import inspect
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering sums is what lets reductions vectorise. Compiled code never holds NaN.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "nnan"},
    "no_cfunc_wrapper": True,
}


def compiled(function: Function) -> Function:
    """Compile on first call, release the GIL, and cache on disk where a folder is writable."""
    dispatcher: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # Numba found no folder to write to.
        dispatcher._cache = _ForgivingCache(function)  # noqa: SLF001 (Numba has no public way.)
    return dispatcher


class _ForgivingCache(FunctionCache):
    """A cache that survives damage. Numba's own fails for ever once a file is cut short."""

    def _index_key(self, sig: object, codegen: object) -> object:
        """Include the folder's age, since Numba misses changes to callees in other files."""
        return super()._index_key(sig, codegen), _stamp(Path(inspect.getfile(self._py_func)).parent)

    def load_overload(self, sig: object, target_context: object) -> object:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(Exception):  # Saving reads the index too, which may still be damaged.
            super().save_overload(sig, data)


@cache
def _stamp(folder: Path) -> float:
    """Return the time at which a source file in the folder last changed."""
    return max((file.stat().st_mtime for file in folder.glob("*.py")), default=0.0)


class _CompilationNotice(event.Listener):
    """Explains the pause of a first run. Loading from the cache raises no event."""

    announced = False

    def on_start(self, event: Any) -> None:
        module = event.data["dispatcher"].py_func.__module__ or ""  # Generated code has none.
        if module.startswith("costspan.") and not self.announced:
            self.announced = True
            logging.getLogger("costspan").info(
                "Compiling the fast loops for this machine. Later runs reuse them."
            )

    def on_end(self, event: Any) -> None:
        """Say nothing, since only the start is worth a message."""


event.register("numba:compile", _CompilationNotice())
