"""The limits on input. All are far above real use; they turn a runaway into a quick refusal."""

import os
from functools import cache
from pathlib import Path

from costspan.exceptions import InputError, option

MAX_COLUMNS = 100_000
MAX_LINE = 16 << 20
MAX_UNPACKED = 256 << 30
"""For gzip, which is streamed."""
MAX_IN_MEMORY = 4 << 30
"""For what must be unpacked into memory: a workbook, or the arrays in a model file."""
MAX_SPARSE_INDEX = 100_000_000
MAX_RATIO, RATIO_FROM = 500, 64 << 20
"""Packed data may unpack to at most this many times its size, once it is beyond 64 MB."""


def check_unpacked(unpacked: int, packed: int, limit: int, name: str) -> None:
    if unpacked > limit or unpacked > max(RATIO_FROM, MAX_RATIO * packed):
        raise InputError(
            f"{name} unpacks to {unpacked / 2**20:,.0f} MB or more. The limit is {limit >> 30} GB, "
            f"and {MAX_RATIO} times the packed size. "
            "If it is genuine data, unpack it or save it as CSV."
        )


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"The table has {count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            f"Check the separator ({option('separator')}), or save wide data in the sparse LIBSVM "
            "format."
        )


def check_memory(needed: float, what: str) -> None:
    if needed > (total := memory()):
        raise InputError(
            f"{what} need about {needed / 2**30:,.1f} GB of memory, and there is "
            f"{total / 2**30:,.1f} GB. "
            "Train on a sample of the rows, or leave columns out."
        )


@cache
def memory() -> float:
    """Return the bytes that this process may use, as far as the system tells."""
    sizes = [float("inf")]
    if hasattr(os, "sysconf"):
        import resource

        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        sizes.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    container = Path("/sys/fs/cgroup/memory.max")
    if os.access(container, os.R_OK) and (limit := container.read_text().strip()).isdecimal():
        sizes.append(int(limit))
    return min(size for size in sizes if size > 0)
