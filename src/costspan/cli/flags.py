"""The groups of flags that several commands share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option
from typer.models import OptionInfo

from costspan.catalogue import CRITERIA, FORMATS
from costspan.cli.console import tell
from costspan.cli.cost_text import parse_cost
from costspan.exceptions import InputError, notify

if TYPE_CHECKING:
    from costspan.io.readers import ReadOptions


def flag(metavar: str, help: str, *names: str) -> OptionInfo:
    """A flag that takes a value."""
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
Jobs = Annotated[int | None, flag("N", "Threads to use; all cores by default.")]
Time = Annotated[str | None, flag("COL", "Validate on later rows only.")]


@dataclass(frozen=True)
class Reading:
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

    def options(self, expected: Sequence[str | None]) -> "ReadOptions":
        from costspan.io.readers import ReadOptions

        return ReadOptions(**asdict(self), expected=[name for name in expected if name])


@dataclass(frozen=True)
class Labels:
    target: Annotated[
        str | None, flag("COL", "The label's column: a name, a position from 1, or last.")
    ] = None
    positive: Annotated[
        str | None, flag("LABEL", "The label to flag. Optional for 0/1, -1/+1, true/false, yes/no.")
    ] = None
    one_vs_rest: Annotated[
        bool, Option("--one-vs-rest", help="Count all other labels as negative.")
    ] = False
    weight: Annotated[str | None, flag("COL", "Multiplies each row's costs.")] = None
    group: Annotated[
        str | None, flag("COL", "Rows with one value stay together in validation.")
    ] = None


@dataclass(frozen=True)
class Features:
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
class CostFlags:
    fn_cost: Annotated[
        str | None,
        flag(
            "COST",
            "Of missing a positive: 5, 5:15, uniform:5:15, normal:10:2, triangular:5:8:15 or "
            "samples:FILE.",
        ),
    ] = None
    fp_cost: Annotated[
        str | None, flag("COST", "Of a false alarm, in the same forms. Both default to 1.")
    ] = None
    tp_cost: Annotated[
        float | None, flag("NUMBER", "Of catching a positive; negative for a gain.")
    ] = None
    tn_cost: Annotated[
        float | None, flag("NUMBER", "Of passing a negative; negative for a gain.")
    ] = None
    criterion: Annotated[str | None, flag("NAME", f"{either(CRITERIA)}; the first by default.")] = (
        None
    )
    prevalence: Annotated[
        float | None, flag("SHARE", "The share of positives in use, if not the data's.")
    ] = None

    @property
    def files(self) -> list[str]:
        texts = [cost.partition(":") for cost in (self.fn_cost, self.fp_cost) if cost]
        return [name for family, _, name in texts if family.lower() == "samples"]

    def given(self) -> dict[str, Any]:
        """The flags that were given, as checked estimator parameters."""
        from costspan.validation import check_choice, check_share

        given = {name: value for name, value in asdict(self).items() if value is not None}
        for name in given.keys() & {"fn_cost", "fp_cost"}:
            given[name] = parse_cost(given[name], "--" + name.replace("_", "-"))
        check_choice(given.get("criterion", "expected"), "--criterion", CRITERIA)
        check_share(given.get("prevalence", 0.5), "--prevalence")
        return given

    def for_training(self) -> dict[str, Any]:
        """The flags that were given, once the user has been told what they mean."""
        given = self.given()
        self.announce(given)
        if not self.fn_cost and not self.fp_cost:
            notify("No costs were given, so both errors count the same. Try --fn-cost 5:15.")
        return given

    def announce(self, terms: Mapping[str, Any]) -> None:
        """Say in words which costs and prevalence apply, and query a likely slip."""
        from costspan.costs import COST_NAMES, CostSpan
        from costspan.report.words import costs_sentence

        span = CostSpan(**{name: terms[name] for name in COST_NAMES if name in terms})
        tell(costs_sentence(span, terms.get("prevalence")))
        fp_is_default = not self.fp_cost and span.fp.low == span.fp.high == 1
        if self.fn_cost and span.fn.low < 1 and fp_is_default:
            notify(
                "--fn-cost is below 1 and --fp-cost is at its default of 1, so a miss can be the "
                "cheaper error. If that is not meant, give --fp-cost in the same unit."
            )


@dataclass(frozen=True)
class Running:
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
    def settings(self) -> dict[str, Any]:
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
