"""How the process meets signals, and a standard error that nobody reads any more."""

import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_ENDING = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


@contextmanager
def dying_of_signals() -> Iterator[None]:
    """Cancel the work as Ctrl-C does in Python, and then die of the signal that asked for it.

    The exception stops the worker threads and removes scratch files on its way out. A shell ends
    its loop only if the signal, and not an exit status, ended us.
    """
    received: list[int] = []

    def cancel(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if not isinstance(sys.exception(), KeyboardInterrupt):  # Or it would end the cleaning up.
            raise KeyboardInterrupt

    def cancel_again(lost: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that is raised in a finaliser or in a callback from C."""
        if received:
            threading.Timer(0.05, os.kill, (os.getpid(), received[0])).start()
        else:
            sys.__unraisablehook__(lost)

    sys.unraisablehook = cancel_again
    for number in _ENDING:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, cancel)
    try:
        yield
    finally:
        if received:
            for number in _ENDING:
                signal.signal(number, signal.SIG_IGN)
            print("Interrupted.", file=sys.stderr, flush=True)
            signal.signal(received[0], signal.SIG_DFL)
            signal.raise_signal(received[0])


def let_ctrl_c_end_a_wait() -> None:
    """Importing polars makes system calls resume after Ctrl-C, so a wait on a pipe would go on."""
    import polars  # noqa: F401

    if hasattr(signal, "siginterrupt"):
        signal.siginterrupt(signal.SIGINT, True)


class _Messages(io.FileIO):
    def write(self, data: "ReadableBuffer") -> int:
        with suppress(OSError):
            super().write(data)
        return memoryview(data).nbytes


def outlive_standard_error() -> None:
    """Notices and progress are not worth the work, so a failure to write them is ignored."""
    if sys.stderr is None:  # It was closed before we started.
        messages, encoding = _Messages(os.devnull, "w"), "utf-8"
    else:
        messages, encoding = _Messages(sys.stderr.fileno(), "w", closefd=False), sys.stderr.encoding
    sys.stderr = io.TextIOWrapper(messages, encoding, "backslashreplace", line_buffering=True)
