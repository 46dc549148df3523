"""Run work that needs polars in a process that was forked, as web servers' workers are.

A fork copies polars' thread pools without their threads, so most queries then wait for ever. Such
work goes to a helper process, which starts when it is first needed and ends with its parent. So
does compiled code that would print to standard output, which the helper discards.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from costspan.exceptions import addressing, current_audience, notify

Result = TypeVar("Result")
_FORK = 0x40  # The kernel's flag for a process that has forked and not run a new program since.


class _Reply(NamedTuple):
    result: Any
    error: Exception | None
    notices: list[str]


class _Helper:
    """The helper of one process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, request: bytes) -> _Reply:
        """Send a pickled task, and wait for its result, its error and its notices."""
        with self._lock:
            # It is put back only with its reply, so that an interrupted one is never asked again.
            process, self._process = self._process, None
            if process is None or process.poll() is not None:
                process = _start()
            assert process.stdin and process.stdout
            process.stdin.write(request)
            process.stdin.flush()
            reply = pickle.load(process.stdout)
            self._process = process
        return reply


def _was_forked() -> bool:
    """Ask Linux whether this process is a fork, for one that was made before this was imported."""
    status = Path("/proc/self/stat")
    return status.exists() and bool(int(status.read_bytes().rpartition(b")")[2].split()[6]) & _FORK)


_helper, _is_fork = _Helper(), _was_forked()


def outside_fork(task: Callable[[], Result]) -> Result:
    """Run a picklable ``task`` here or, if this process was forked, in its helper."""
    return in_helper(task) if _is_fork else task()


def in_helper(task: Callable[[], Result]) -> Result:
    """Run a picklable ``task`` in the helper process."""
    reply = _helper.ask(pickle.dumps((task, current_audience(), Path.cwd())))
    for notice in reply.notices:
        notify(notice)
    if reply.error is not None:
        raise reply.error
    return reply.result


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-c", f"import {__name__} as forks; forks._serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )


def _serve() -> None:
    """Run tasks from standard input until it closes. This is the helper's main loop."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The helper stops when its parent does.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    while True:
        try:
            task, audience, folder = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        result = error = None
        with addressing(audience), warnings.catch_warnings(record=True, action="always") as caught:
            try:
                os.chdir(folder)
                result = task()
            except Exception as raised:
                error = raised
        notices = [str(warning.message) for warning in caught or ()]
        replies.write(pickle.dumps(_Reply(result, error, notices)))
        replies.flush()


def _after_fork() -> None:
    global _helper, _is_fork
    _helper, _is_fork = _Helper(), True


if hasattr(os, "register_at_fork"):  # Windows does not fork.
    os.register_at_fork(after_in_child=_after_fork)
