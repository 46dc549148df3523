"""The command line. Each command parses, calls the library and prints.

Commands import the numerical libraries only after their input has been checked.
"""

import atexit
import gc

from costspan.cli.process import dying_of_signals, outlive_standard_error

_OBJECTS_BETWEEN_SWEEPS = 200_000


def main() -> None:
    # Imports make millions of objects that last, and sweeping them again and again is slow.
    gc.set_threshold(_OBJECTS_BETWEEN_SWEEPS)
    atexit.register(gc.freeze)
    outlive_standard_error()
    with dying_of_signals():
        from costspan.cli.app import app

        app(prog_name="costspan")
