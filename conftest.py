"""Leaves out the tests of the export where onnxruntime is missing, as on the newest Python."""

from importlib.util import find_spec

collect_ignore = [] if find_spec("onnxruntime") else ["src/costspan/export", "tests/export"]


def pytest_terminal_summary(terminalreporter):
    if collect_ignore:
        terminalreporter.write_line("The ONNX export was not tested, since onnxruntime is missing.")
