"""The command line. Each command parses, calls the library and prints.

Commands import the numerical libraries only after their input has been checked.
"""

from costspan.cli.process import dying_of_signals, outlive_standard_error


def main() -> None:
    outlive_standard_error()
    with dying_of_signals():
        from costspan.cli.app import app

        app(prog_name="costspan")
