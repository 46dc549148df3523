"""The commands, and what is common to running any of them."""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer

from costspan.cli import (
    compare,
    demo,
    evaluate,
    export,
    fit,
    inspect_,
    monitor,
    predict,
    roc,
    scores,
)
from costspan.cli.console import notices, tell
from costspan.cli.job_file import FlagType, Job, JobFile
from costspan.cli.process import CheckFailed, let_ctrl_c_end_a_wait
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


COMMANDS: dict[str, dict[str, FlagType]] = {}
"""The flags of each command that a job file may give."""


def _take_defaults_from_job(context: typer.Context, path: Path | None) -> None:
    """Make a job file's values the defaults of the command's flags, before those are parsed."""
    if path is None:
        return
    try:
        context.obj = job = JobFile.read(path, COMMANDS).job_for(str(context.command.name))
    except InputError as error:
        raise typer.Exit(_fail(str(error))) from None
    context.default_map = {"data": [""]} | job.values  # Whether DATA is there is settled later.


JobOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE.toml",
        help="Take the flags from this job file. One that is given here overrides it.",
        callback=_take_defaults_from_job,
        is_eager=True,
    ),
]


def register(command: Callable[..., object]) -> None:
    """Add a command. A parameter whose type is a dataclass stands for that group of flags."""
    own = dict(signature(command).parameters)
    takes_context = own.pop("context", None) is not None
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)}

    def call(context: typer.Context, flags: dict[str, Any]) -> None:
        if context.obj is not None:
            flags = _with_job(flags, context.obj, context)
        for name, group in groups.items():
            flags[name] = group(**{f.name: flags.pop(f.name, None) for f in fields(group)})
        if takes_context:
            flags["context"] = context
        command(**flags)

    def run(context: typer.Context, job: Path | None, **flags: Any) -> None:
        let_ctrl_c_end_a_wait()
        raise typer.Exit(_status_of(lambda: call(context, flags)))

    flat = [p.replace(kind=p.KEYWORD_ONLY) for name, p in own.items() if name not in groups]
    flat += [parameter for group in groups.values() for parameter in _as_parameters(group)]
    COMMANDS[command.__name__] = {p.name: _flag_type(p.annotation) for p in flat}
    flat += [
        Parameter("job", Parameter.KEYWORD_ONLY, default=None, annotation=JobOption),
        Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context),
    ]
    run.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in flat}
    app.command(command.__name__, help=command.__doc__)(run)


def _as_parameters(group: Any) -> Iterator[Parameter]:
    for field in fields(group):
        if field.metadata.get("has_no_flag"):
            continue
        kind = Annotated[field.type, field.metadata["option"]] if field.metadata else field.type
        yield Parameter(field.name, Parameter.KEYWORD_ONLY, default=field.default, annotation=kind)


def _flag_type(annotation: Any) -> FlagType:
    """Find the type of the values inside ``Annotated``, ``| None`` and ``list``."""
    repeats = False
    while inner := get_args(annotation):
        repeats, annotation = repeats or get_origin(annotation) is list, inner[0]
    return FlagType(annotation, repeats)


def _with_job(flags: dict[str, Any], job: Job, context: typer.Context) -> dict[str, Any]:
    """Join the flags with the job. If that names the model, the arguments may all be data."""
    from costspan.model_file.archive import is_model_file

    flags = job.joined(flags)
    arguments = [own.name for own in context.command.params if own.required and own.name]
    sources = {name: context.get_parameter_source(name) for name in arguments}
    typed = [name for name, source in sources.items() if source and source.name == "COMMANDLINE"]
    first = Path(flags["model"]) if "model" in typed and "data" in flags else None
    if first and "model" in job.values and not is_model_file(first):
        others = flags["data"] if "data" in typed else []
        flags |= {"data": [str(first), *others], "model": job.values["model"]}
    if flags.get("data") == [""]:
        raise InputError(
            f'No data are given. Name the file here, or add data = "FILE" to {job.path}.'
        )
    return flags


def _status_of(command: Callable[[], None]) -> int:
    status = 0
    try:
        try:
            with notices():
                command()
        except CheckFailed as failure:
            status = 3
            tell(str(failure))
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
    return status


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
register(export.export)
register(scores.scores)
register(compare.compare)
register(roc.roc)
