"""The commands, and what is common to running any of them."""

import os
import sys
from collections.abc import Callable
from dataclasses import Field, fields, is_dataclass
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from costspan.cli import compare, demo, evaluate, fit, inspect_, monitor, predict, roc, scores
from costspan.cli.console import notices, tell
from costspan.cli.process import let_ctrl_c_end_a_wait
from costspan.exceptions import InputError
from costspan.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def costspan(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Decisions whose costs are known only roughly."""


def register(command: Callable[..., object]) -> None:
    """Add a command. A parameter whose type is a dataclass stands for that group of flags."""
    own = signature(command).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)}

    def call(flags: dict[str, Any]) -> None:
        for name, group in groups.items():
            flags[name] = group(**{f.name: flags.pop(f.name) for f in fields(group)})
        command(**flags)

    def run(**flags: Any) -> None:
        let_ctrl_c_end_a_wait()
        raise typer.Exit(_status_of(lambda: call(flags)))

    flat = [p.replace(kind=p.KEYWORD_ONLY) for name, p in own.items() if name not in groups]
    flat += [_as_parameter(field) for group in groups.values() for field in fields(group)]
    run.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in flat}
    app.command(command.__name__, help=command.__doc__)(run)


def _as_parameter(field: Field) -> Parameter:
    kind = Annotated[field.type, field.metadata["option"]] if field.metadata else field.type
    return Parameter(field.name, Parameter.KEYWORD_ONLY, default=field.default, annotation=kind)


def _status_of(command: Callable[[], None]) -> int:
    try:
        with notices():
            command()
        sys.stdout.flush()
    except BrokenPipeError:  # The reader has all that it wants.
        _drop_unwritable_output()
    except InputError as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("Memory ran out. Train on a sample of the rows, or leave columns out.")
    except OSError as error:
        _drop_unwritable_output()
        prefix = f"{error.filename}: " if error.filename else ""
        remedy = "Check the path, its permissions and the free space."
        return _fail(f"{prefix}{error.strerror or error}. {remedy}")
    return 0


def _drop_unwritable_output() -> None:
    """Discard output that cannot be written, or Python would try again on exit and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str) -> int:
    tell(f"Error: {message}")
    return 2


register(demo.demo)
register(inspect_.inspect)
register(fit.fit)
register(predict.predict)
register(evaluate.evaluate)
register(monitor.monitor)
register(scores.scores)
register(compare.compare)
register(roc.roc)
