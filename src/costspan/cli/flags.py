"""The groups of flags that several commands share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from costspan.cli.cost_text import parse_cost
from costspan.exceptions import InputError, notify

if TYPE_CHECKING:
    from costspan.io.readers import ReadOptions

METHODS = ("auto", "cisvm", "cssvm", "codis", "path")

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
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Write a self-contained report.")]


def text(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help)


@dataclass(frozen=True)
class Reading:
    format: Annotated[str | None, text("NAME", "csv, excel, parquet, jsonl, arff or libsvm.")] = (
        None
    )
    separator: Annotated[
        str | None, text("CHAR", "Between cells: one character, tab or space.")
    ] = None
    decimal: Annotated[str | None, text("MARK", "The decimal mark: . or ,")] = None
    encoding: Annotated[str | None, text("NAME", "Such as utf-8, utf-16 or cp1252.")] = None
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row holds names.")
    ] = None
    skip_lines: Annotated[int | None, Option(min=0, metavar="N", help="Lines above the table.")] = (
        None
    )
    date_order: Annotated[str | None, text("ORDER", "dmy, mdy or ymd.")] = None
    sheet: Annotated[str | None, text("NAME", "A workbook's sheet, by name or position.")] = None

    def options(self, expected: Sequence[str | None]) -> "ReadOptions":
        from costspan.io.readers import ReadOptions

        return ReadOptions(**asdict(self), expected=[name for name in expected if name])


@dataclass(frozen=True)
class Labels:
    target: Annotated[
        str | None, text("COL", "The label's column: a name, a position from 1, or last.")
    ] = None
    positive: Annotated[
        str | None, text("LABEL", "The label to flag. Optional for 0/1, -1/+1, true/false, yes/no.")
    ] = None
    one_vs_rest: Annotated[
        bool, Option("--one-vs-rest", help="Count all other labels as negative.")
    ] = False
    weight: Annotated[str | None, text("COL", "Multiplies each row's costs.")] = None
    group: Annotated[
        str | None, text("COL", "Rows with one value stay together in validation.")
    ] = None


@dataclass(frozen=True)
class Features:
    time: Annotated[str | None, text("COL", "Validate on later rows only.")] = None
    ignore: Annotated[list[str] | None, text("COL", "Leave a column out. Repeatable.")] = None
    use: Annotated[
        list[str] | None, text("COL", "Keep a column that would be left out. Repeatable.")
    ] = None
    types: Annotated[
        list[str] | None,
        text("COL=TYPE", "Read a column as number, date or category. Repeatable.", "--type"),
    ] = None


@dataclass(frozen=True)
class CostFlags:
    fn_cost: Annotated[
        str | None,
        text(
            "COST",
            "Of missing a positive: 5, 5:15, uniform:5:15, normal:10:2, triangular:5:8:15 or "
            "samples:FILE.",
        ),
    ] = None
    fp_cost: Annotated[
        str | None, text("COST", "Of a false alarm, in the same forms. Both default to 1.")
    ] = None
    tp_cost: Annotated[
        float | None, text("NUMBER", "Of catching a positive; negative for a gain.")
    ] = None
    tn_cost: Annotated[
        float | None, text("NUMBER", "Of passing a negative; negative for a gain.")
    ] = None
    criterion: Annotated[str | None, text("NAME", "expected (the default), worst or regret.")] = (
        None
    )
    prevalence: Annotated[
        float | None, text("SHARE", "The share of positives in use, if not the data's.")
    ] = None

    @property
    def files(self) -> list[str]:
        texts = [cost.partition(":") for cost in (self.fn_cost, self.fp_cost) if cost]
        return [name for family, _, name in texts if family.lower() == "samples"]

    def given(self) -> dict[str, Any]:
        """The flags that were given, as checked estimator parameters."""
        from costspan.costs import CRITERIA
        from costspan.validation import check_choice, check_share

        given = {name: value for name, value in asdict(self).items() if value is not None}
        for name in given.keys() & {"fn_cost", "fp_cost"}:
            given[name] = parse_cost(given[name], "--" + name.replace("_", "-"))
        check_choice(given.get("criterion", "expected"), "--criterion", CRITERIA)
        check_share(given.get("prevalence", 0.5), "--prevalence")
        return given

    def echoed(self, model: dict[str, Any] | None = None) -> tuple[dict[str, Any], Any]:
        """The flags over the model's parameters, and their span, after telling what they mean."""
        from costspan.cli.console import tell
        from costspan.costs import COST_NAMES, CostSpan
        from costspan.report.words import costs_sentence

        kept = {name: value for name, value in (model or {}).items() if name in asdict(self)}
        settings = kept | self.given()
        span = CostSpan(**{name: settings[name] for name in COST_NAMES if name in settings})
        tell(costs_sentence(span, settings.get("prevalence")))
        if self.fn_cost and not self.fp_cost and span.fn.low < 1 == span.fp.low == span.fp.high:
            notify(
                "--fn-cost is below 1 and --fp-cost is at its default of 1, so a miss can be the "
                "cheaper error. If that is not meant, give --fp-cost in the same unit."
            )
        if model is None and not self.fn_cost and not self.fp_cost:
            notify("No costs were given, so both errors count the same. Try --fn-cost 5:15.")
        return settings, span


@dataclass(frozen=True)
class Running:
    seed: Annotated[
        int, Option(min=0, max=2**31 - 1, metavar="N", help="For splits and draws.")
    ] = 0
    jobs: Annotated[int | None, text("N", "Threads to use; all cores by default.")] = None
    scheduler: Annotated[str | None, text("ADDRESS", "Send the work to this Dask scheduler.")] = (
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
