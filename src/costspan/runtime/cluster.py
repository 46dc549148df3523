"""Point joblib at a Dask cluster."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import joblib

from costspan.exceptions import InputError

if TYPE_CHECKING:
    from distributed import Client

_TIMEOUT = 5


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Send joblib's work to the scheduler at this address while the block runs."""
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
    # Dask would log a traceback from each of its background tasks when the scheduler goes.
    for name in list(logging.root.manager.loggerDict):
        if name.startswith(("distributed", "tornado", "asyncio")):
            logging.getLogger(name).disabled = True
    with client:
        try:
            with joblib.parallel_config(backend="dask"):
                yield
        except (Exception, asyncio.CancelledError):  # A lost scheduler can raise either.
            if _answers(client):
                raise
            raise InputError(
                f"The Dask scheduler at {address!r} closed during the work. Start it again, or "
                "leave out --scheduler."
            ) from None


def _answers(client: "Client") -> bool:
    try:
        client.sync(client.scheduler.identity, callback_timeout=_TIMEOUT)
    except Exception:
        return False
    return client.status == "running"
