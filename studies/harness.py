"""Options, resumable parallel runs, and tables: what every study and the cost benchmark share."""

import argparse
import hashlib
import json
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy import stats

from costspan import CostSpanWarning


def parser(description: str, sets: Sequence[str], repetitions: int = 30) -> argparse.ArgumentParser:
    p = argparse.ArgumentParser(description=description)
    p.add_argument("--data", type=Path, help="folder of CSV files; generated data if left out")
    p.add_argument("--sets", nargs="+", default=sets)
    p.add_argument("--repetitions", type=int, default=repetitions)
    p.add_argument("--out", type=Path, default=Path("runs"), help="for raw runs and summaries")
    p.add_argument("--jobs", type=int, default=-1)
    p.add_argument("--quick", action="store_true", help="a tiny run that only checks the code")
    return p


def parse(p: argparse.ArgumentParser) -> argparse.Namespace:
    args = p.parse_args()
    if args.quick:
        args.sets, args.repetitions = args.sets[:1], 2
    args.out.mkdir(parents=True, exist_ok=True)
    return args


def run_all(unit: Callable, calls: Iterable[tuple], args: argparse.Namespace) -> list:
    """``unit(*call)`` for each call. Results are kept on disk, so a second run resumes."""
    folder = args.out / "raw" / unit.__name__
    folder.mkdir(parents=True, exist_ok=True)
    return Parallel(args.jobs, batch_size=1)(delayed(_once)(unit, call, folder) for call in calls)


def _once(unit: Callable, call: tuple, folder: Path) -> object:
    path = folder / f"{hashlib.sha256(repr(call).encode()).hexdigest()[:20]}.json"
    if not path.exists():
        with warnings.catch_warnings(action="ignore", category=CostSpanWarning):
            result = unit(*call)
        path.with_suffix(".part").write_text(json.dumps(result))
        path.with_suffix(".part").replace(path)
    return json.loads(path.read_text())


def errors(y: np.ndarray, flagged: np.ndarray) -> list[float]:
    """The shares of all rows that are misses and false alarms."""
    flagged = np.asarray(flagged, bool)
    return [float((y & ~flagged).mean()), float((~y & flagged).mean())]


def mean_and_margin(values: Iterable[float], digits: int = 3) -> str:
    """A mean with the half-width of its 95% t interval."""
    values = np.array(list(values))
    margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{values.mean():.{digits}f} ± {margin:.{digits}f}"


def table(title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = [[f"{c:.3f}" if isinstance(c, float) else str(c) for c in line] for line in lines]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in cells)


def publish(args: argparse.Namespace, name: str, *sections: str) -> None:
    source = "generated data" if args.data is None else f"{len(args.sets)} data sets"
    text = "\n".join([f"# {name}: {args.repetitions} repetitions on {source}\n", *sections])
    (args.out / f"{name}.md").write_text(text, encoding="utf-8")
    print(text)
