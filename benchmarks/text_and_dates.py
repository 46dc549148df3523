"""What free text and the calendar save, and what they add to the time to fit.

Under ``--data``, the folders ``text`` and ``dates`` have tables as for ``benchmarks.binary``. The
default is compared with itself without the text, or with the dates given as plain numbers.
"""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.binary import halves, labelled, relative_cost
from benchmarks.timing import in_turns, parser
from costspan import CostSpanClassifier
from costspan.preprocessing.encoder import ColumnEncoder
from studies.harness import table


def columns_of(X: pd.DataFrame, kind: str) -> list[str]:
    return [name for name, type_ in ColumnEncoder().fit(X).types_.items() if type_.kind == kind]


def as_before(X: pd.DataFrame, texts: list[str], dates: list[str]) -> pd.DataFrame:
    """The table without its texts, and with its dates as numbers, which have no calendar."""
    days = {
        name: (pd.to_datetime(X[name]) - pd.Timestamp(0)) / pd.Timedelta(days=1) for name in dates
    }
    return X.drop(columns=texts).assign(**days)


def costs(X, X_test, y, y_test, seed, time=None) -> list[float]:
    """The test cost without the new features, and with them."""
    plain = partial(as_before, texts=columns_of(X, "text"), dates=columns_of(X, "date"))
    model, found = CostSpanClassifier(random_state=seed), []
    for training, test in ((plain(X), plain(X_test)), (X, X_test)):
        proba = model.fit(training, y, time=time).predict_proba(test)
        found.append(relative_cost(y_test, proba[:, 1]))
    return found


def by_time(path: Path, seed: int) -> list[float]:
    """Train on the earlier two thirds by the first column of dates, and test on the rest."""
    X, y = labelled(path)
    time = pd.to_datetime(X[columns_of(X, "date")[0]])
    early = (time <= time.quantile(2 / 3)).to_numpy()
    return costs(X[early], X[~early], y[early], y[~early], seed, time[early])


def slowing(path: Path, repeats: int) -> float:
    """The time to fit, over that on the table without its texts and dates."""
    X, _, y, _ = halves(path, 0)
    without = X.drop(columns=columns_of(X, "text") + columns_of(X, "date"))
    whole, rest = in_turns(
        [partial(CostSpanClassifier().fit, own, y) for own in (X, without)], repeats
    )
    return whole / rest


def main() -> None:
    options = parser(__doc__, ["text", "dates"])
    options.add_argument(
        "--seeds", type=int, nargs="+", default=range(2), help="one for each split"
    )
    args, rows = options.parse_args(), []
    warnings.simplefilter("ignore")
    for folder in args.sets:
        for path in sorted((args.data / folder).glob("*.csv*")):
            shuffled = np.mean([costs(*halves(path, seed), seed) for seed in args.seeds], axis=0)
            later = ["", ""]
            if folder == "dates":
                later = np.mean([by_time(path, seed) for seed in args.seeds], axis=0)
            rows.append([path.name.split(".")[0], *shuffled, *later, slowing(path, args.repeats)])
    heads = ["table", "without", "with", "later rows: without", "with", "time to fit"]
    print(table("Text and dates", heads, rows))


if __name__ == "__main__":
    main()
