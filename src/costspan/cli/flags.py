"""The groups of flags that several commands share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from costspan.catalogue import FORMATS
from costspan.exceptions import InputError
from costspan.wording import Wording, in_turn

if TYPE_CHECKING:
    from costspan.io.readers import ReadOptions

MOST_SEED = 2**31 - 1


def flag(metavar: str | None, help: str, *names: str, default: object = None, **bounds: Any) -> Any:
    """Declare a field of a group of flags. ``metavar`` is None for a flag that takes no value."""
    option = Option(*names, metavar=metavar, help=help, **bounds)
    return field(default=default, metadata={"option": option})


_DATA = (
    "CSV, TSV, Excel, Parquet, JSON Lines, ARFF or LIBSVM; may be gzipped; - for standard input. "
    "Several files, a folder or a pattern are read as one table."
)
Data = Annotated[list[str], Argument(metavar="DATA...", help=_DATA)]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file written by fit.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Write a self-contained report.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Threads to use; all cores by default.")]
Time = Annotated[str | None, Option(metavar="COL", help="Validate on later rows only.")]
ObservedUnder = Annotated[
    str | None,
    Option(metavar="ACTION", help="The action after which a label shows the true class."),
]


@dataclass(frozen=True)
class ReadingFlags:
    """The flags that say how to read a file."""

    format: str | None = flag("NAME", f"{in_turn(sorted(FORMATS), 'or')}.")
    separator: str | None = flag("CHAR", "Between cells: one character, tab or space.")
    decimal: str | None = flag("MARK", "The decimal mark: . or ,")
    encoding: str | None = flag("NAME", "Such as utf-8, utf-16 or cp1252.")
    header: bool | None = flag(None, "Whether the first row holds names.", "--header/--no-header")
    skip_lines: int | None = flag("N", "Lines above the table.", min=0)
    date_order: str | None = flag("ORDER", "dmy, mdy or ymd.")
    sheet: str | None = flag("NAME", "A workbook's sheet, by name or position.")

    def options(self, expected: Sequence[str | None], verbose: bool = True) -> "ReadOptions":
        from costspan.io.readers import ReadOptions

        names = [name for name in expected if name]
        return ReadOptions(**asdict(self), expected=names, verbose=verbose)


@dataclass(frozen=True)
class LabelFlags:
    """The flags that name the label, the weights, the groups, and the actions behind the labels."""

    target: str | None = flag("COL", "The label's column: a name, a position from 1, or last.")
    positive: str | None = flag(
        "LABEL", "The label to flag. Optional for 0/1, -1/+1, true/false, yes/no and tables."
    )
    one_vs_rest: bool = flag(
        None, "Count all other labels as negative.", "--one-vs-rest", default=False
    )
    weight: str | None = flag("COL", "Multiplies each row's costs.")
    group: str | None = flag("COL", "Rows with one value stay together in validation.")
    observed_under: ObservedUnder = None
    taken: str | None = flag("COL", "The action that each row really got.")
    chance: str | None = flag("COL", "The probability of that action; or one for all, as 50%.")
    recommended: str | None = flag("COL", "The action it would have got without a control group.")


@dataclass(frozen=True)
class FeatureFlags:
    """The flags that say which columns to learn from, and as what."""

    time: Time = None
    ignore: list[str] | None = flag("COL", "Leave a column out. Repeatable.")
    use: list[str] | None = flag("COL", "Keep a column that would be left out. Repeatable.")
    types: list[str] | None = flag(
        "COL=TYPE", "Read a column as number, date, category or text. Repeatable.", "--type"
    )


@dataclass(frozen=True)
class RunFlags:
    """The flags that seed the work and say where it runs."""

    seed: int = flag("N", "For splits and draws.", min=0, max=MOST_SEED, default=0)
    jobs: Jobs = None
    scheduler: str | None = flag("ADDRESS", "Send the work to this Dask scheduler.")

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

    unit: str | None = flag("TEXT", "That of the costs, such as EUR or hours.")
    row_name: str | None = flag("NOUN", "What one row is, such as customer, or person/people.")
    label_names: list[str] | None = flag(
        "LABEL=NAME", "What to call a class, such as 1=leaver. Repeatable.", "--label-name"
    )
    title: str | None = flag("TEXT", "The report's heading.")

    def __post_init__(self) -> None:
        self.wording()  # Checked before anything slow.

    def wording(self, remembered: Wording | None = None) -> Wording:
        """Return the wording that a model remembers, with the changes that the flags make."""
        remembered = remembered or Wording()
        names = dict(remembered.label_names)
        for text in self.label_names or []:
            label, _, name = (part.strip() for part in text.rpartition("="))
            if not (label and name):
                raise InputError(
                    f"--label-name {text!r} lacks a label or a name. Write it like 1=leaver."
                )
            names[label] = name
        return remembered.changed(self.unit, self.row_name, names)
