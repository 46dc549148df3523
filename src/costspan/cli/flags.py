"""The groups of flags that several commands share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option
from typer.models import OptionInfo

from costspan.catalogue import FORMATS
from costspan.exceptions import InputError
from costspan.wording import Wording

if TYPE_CHECKING:
    from costspan.io.readers import ReadOptions


def flag(metavar: str, help: str, *names: str) -> OptionInfo:
    """Declare a flag that takes a value."""
    return Option(*names, metavar=metavar, help=help)


def either(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} or {last}" if others else last


Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help=(
            "CSV, TSV, Excel, Parquet, JSON Lines, ARFF or LIBSVM; may be gzipped; "
            "- for standard input."
        ),
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file written by fit.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Report = Annotated[Path | None, flag("FILE.html", "Write a self-contained report.")]
Jobs = Annotated[int | None, flag("N", "Threads to use; all cores by default.")]
Time = Annotated[str | None, flag("COL", "Validate on later rows only.")]


@dataclass(frozen=True)
class ReadingFlags:
    """The flags that say how to read a file."""

    format: Annotated[str | None, flag("NAME", f"{either(sorted(FORMATS))}.")] = None
    separator: Annotated[
        str | None, flag("CHAR", "Between cells: one character, tab or space.")
    ] = None
    decimal: Annotated[str | None, flag("MARK", "The decimal mark: . or ,")] = None
    encoding: Annotated[str | None, flag("NAME", "Such as utf-8, utf-16 or cp1252.")] = None
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row holds names.")
    ] = None
    skip_lines: Annotated[int | None, Option(min=0, metavar="N", help="Lines above the table.")] = (
        None
    )
    date_order: Annotated[str | None, flag("ORDER", "dmy, mdy or ymd.")] = None
    sheet: Annotated[str | None, flag("NAME", "A workbook's sheet, by name or position.")] = None

    def options(self, expected: Sequence[str | None], verbose: bool = True) -> "ReadOptions":
        from costspan.io.readers import ReadOptions

        names = [name for name in expected if name]
        return ReadOptions(**asdict(self), expected=names, verbose=verbose)


@dataclass(frozen=True)
class LabelFlags:
    """The flags that name the label, the weights and the groups."""

    target: Annotated[
        str | None, flag("COL", "The label's column: a name, a position from 1, or last.")
    ] = None
    positive: Annotated[
        str | None,
        flag("LABEL", "The label to flag. Optional for 0/1, -1/+1, true/false, yes/no and tables."),
    ] = None
    one_vs_rest: Annotated[
        bool, Option("--one-vs-rest", help="Count all other labels as negative.")
    ] = False
    weight: Annotated[str | None, flag("COL", "Multiplies each row's costs.")] = None
    group: Annotated[
        str | None, flag("COL", "Rows with one value stay together in validation.")
    ] = None


@dataclass(frozen=True)
class FeatureFlags:
    """The flags that say which columns to learn from, and as what."""

    time: Time = None
    ignore: Annotated[list[str] | None, flag("COL", "Leave a column out. Repeatable.")] = None
    use: Annotated[
        list[str] | None, flag("COL", "Keep a column that would be left out. Repeatable.")
    ] = None
    types: Annotated[
        list[str] | None,
        flag("COL=TYPE", "Read a column as number, date or category. Repeatable.", "--type"),
    ] = None


@dataclass(frozen=True)
class RunFlags:
    """The flags that seed the work and say where it runs."""

    seed: Annotated[
        int, Option(min=0, max=2**31 - 1, metavar="N", help="For splits and draws.")
    ] = 0
    jobs: Jobs = None
    scheduler: Annotated[str | None, flag("ADDRESS", "Send the work to this Dask scheduler.")] = (
        None
    )

    def __post_init__(self) -> None:
        check_jobs(self.jobs)

    @property
    def params(self) -> dict[str, Any]:
        return {"random_state": self.seed, "n_jobs": self.jobs, "verbose": 1}

    @contextmanager
    def backend(self) -> Iterator[None]:
        if self.scheduler is None:
            yield
            return
        from costspan.runtime.cluster import connected

        with connected(self.scheduler):
            yield


def check_jobs(jobs: int | None) -> None:
    if jobs == 0:
        raise InputError(
            "--jobs 0 would do nothing. Give 1 or more, or leave it out for all cores."
        )


@dataclass(frozen=True)
class NamingFlags:
    """The flags that put results in the user's own words."""

    unit: Annotated[str | None, flag("TEXT", "That of the costs, such as EUR or hours.")] = None
    row_name: Annotated[
        str | None, flag("NOUN", "What one row is, such as customer, or person/people.")
    ] = None
    title: Annotated[str | None, flag("TEXT", "The report's heading.")] = None

    def __post_init__(self) -> None:
        self.wording()  # Checked before anything slow.

    def wording(self, remembered: Wording | None = None) -> Wording:
        return (remembered or Wording()).changed(self.unit, self.row_name)
