"""What must be settled before the tests and the doctests are imported."""

import os
from importlib.util import find_spec

# Parallel test workers fill the cores already, so more threads would only slow them down.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# The newest Python may have no build of onnxruntime yet.
collect_ignore = [] if find_spec("onnxruntime") else ["src/costspan/export", "tests/export"]


def pytest_terminal_summary(terminalreporter):
    if collect_ignore:
        terminalreporter.write_line("The ONNX export was not tested, since onnxruntime is missing.")
