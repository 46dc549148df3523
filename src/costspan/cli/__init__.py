"""The command line. Each command parses, calls the library and prints.

Commands import the numerical libraries only after their input has been checked.
"""

import os
import signal
import sys
import threading
from types import FrameType


def main() -> None:
    """Run the command on a second thread, so that Ctrl-C is heard during long native calls."""
    status: list[int | str | None] = [1]

    def run() -> None:
        from costspan.cli.app import app

        try:
            app(prog_name="costspan")
        except SystemExit as stop:
            status[0] = stop.code

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    worker = threading.Thread(target=run, daemon=True)
    worker.start()
    while worker.is_alive():
        worker.join(0.1)
    sys.exit(status[0])


def _stop(number: int, frame: FrameType | None) -> None:
    try:
        if output := sys.modules.get("costspan.io.output"):
            output.discard_unfinished()
        show_cursor = b"\x1b[?25h\n" if os.isatty(2) else b""
        os.write(2, show_cursor + b"Interrupted.\n")
    finally:
        os._exit(128 + number)
