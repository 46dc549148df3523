"""Pointing joblib at a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

import joblib

from costspan.exceptions import InputError

_TIMEOUT = 5


@contextmanager
def connected(address: str) -> Iterator[None]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. Install costspan with its 'dask' extra."
        ) from None
    try:
        client = Client(address, timeout=_TIMEOUT)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). Start one with 'dask scheduler', "
            "or leave out --scheduler."
        ) from None
    with client, joblib.parallel_config(backend="dask"):
        yield
