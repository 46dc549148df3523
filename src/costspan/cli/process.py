"""Handle signals, a check that fails, and a standard error that nobody reads any more."""

import io
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from types import FrameType

_ENDING = [own for own in signal.Signals if own.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class CheckFailed(Exception):
    """The work is done, but a check that the user asked for failed. The exit status is 3."""


@contextmanager
def failing_afterwards(reason: str | None) -> Iterator[None]:
    """Raise ``CheckFailed`` after the block if there is a reason, even if its reader has gone."""
    with suppress(BrokenPipeError) if reason else nullcontext():
        yield
    if reason:
        raise CheckFailed(reason)


@contextmanager
def dying_of_signals() -> Iterator[None]:
    """Cancel the work as Ctrl-C does in Python, and then die of the signal that asked for it.

    The exception stops the worker threads and removes scratch files on its way out. A shell ends
    its loop only if the signal, and not an exit status, ended this process.
    """
    received: list[int] = []

    def cancel(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if not isinstance(sys.exception(), KeyboardInterrupt):  # Or it would end the cleaning up.
            raise KeyboardInterrupt

    def cancel_again(lost: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that is raised in a finaliser or in a callback from C."""
        if received:
            threading.Timer(0.05, _signal_main_thread, received[:1]).start()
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


def _signal_main_thread(number: int) -> None:
    if hasattr(signal, "pthread_kill"):  # It also ends a wait.
        signal.pthread_kill(threading.main_thread().ident or 0, number)
    else:  # On Windows, os.kill would end the process without cleaning up.
        signal.raise_signal(number)


def let_ctrl_c_end_a_wait() -> None:
    """Make Ctrl-C interrupt a wait on a pipe again, which importing polars prevents."""
    import polars  # noqa: F401

    if hasattr(signal, "siginterrupt"):
        signal.siginterrupt(signal.SIGINT, True)


class _Messages(io.TextIOWrapper):
    def write(self, text: str) -> int:
        with suppress(OSError):
            super().write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            super().flush()


def outlive_standard_error() -> None:
    """Ignore any failure to write notices and progress, which are not worth the work."""
    is_open = sys.stderr is not None
    buffer, encoding = (sys.stderr.buffer, sys.stderr.encoding) if is_open else (io.BytesIO(), None)
    sys.stderr = _Messages(buffer, encoding, "backslashreplace", line_buffering=True)
