"""Data sets for the studies and benchmarks: a folder of CSV files, or generated stand-ins."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from costspan import TableEncoder

# Liu and Zhou's sets, each with the class that its source declares first.
FIRST_CLASS = {
    "breast-cancer": "no-recurrence-events",
    "breast-w": "benign",
    "credit-a": "+",
    "credit-g": "good",
    "diabetes": "tested_negative",
    "german": "1",
    "haberman": "1",
    "heart-statlog": "absent",
    "ionosphere": "b",
    "liver": "1",
    "sonar": "Rock",
    "spambase": "0",
    "spect": "0",
    "spectf": "0",
    "tic-tac-toe": "negative",
}
LIU_ZHOU = list(FIRST_CLASS)


@dataclass(frozen=True)
class DataSet:
    name: str
    frame: pl.DataFrame
    second: np.ndarray
    """Which rows belong to the second class."""
    labels: tuple[str, str] = ("0", "1")

    @property
    def rarer(self) -> np.ndarray:
        return self.second if 2 * self.second.sum() <= len(self.second) else ~self.second

    def standardised(self) -> np.ndarray:
        """All rows as a matrix in which every column, indicators too, has unit variance."""
        return StandardScaler().fit_transform(TableEncoder().fit_transform(self.frame))

    def encoder(self) -> TableEncoder:
        """One that leaves no column out."""
        return TableEncoder(types=dict.fromkeys(self.frame.columns, "use"))

    def hold_out(
        self, y: np.ndarray, rows: np.ndarray, seed: int, scaler: object = None, raw: bool = False
    ) -> tuple:
        """X, y, X_test and y_test from a stratified 2:1 split, encoded by the training rows."""
        train, test = train_test_split(rows, test_size=1 / 3, stratify=y[rows], random_state=seed)
        encoder = self.encoder()
        X, X_test = encoder.fit_transform(self.frame[train]), encoder.transform(self.frame[test])
        if raw:
            names = encoder.get_feature_names_out()
            unit = [getattr(encoder.codes_.get(name), "scale", 1.0) for name in names]
            X, X_test = X * unit, X_test * unit
        if scaler is not None:
            X, X_test = scaler.fit_transform(X), scaler.transform(X_test)
        return X, y[train], X_test, y[test]

    def subset(self, most: int | None, seed: int) -> np.ndarray:
        return np.random.default_rng(seed).permutation(len(self.second))[:most]

    def balanced_subset(self, most_per_class: int | None, seed: int) -> np.ndarray:
        """All of the rarer class and as many of the other, unless that is over the limit."""
        rng, size = np.random.default_rng(seed), min(self.rarer.sum(), most_per_class or np.inf)
        classes = np.flatnonzero(self.second), np.flatnonzero(~self.second)
        return np.concatenate([rng.choice(rows, size, replace=False) for rows in classes])


def load(name: str, folder: Path | None, generated_rows: int = 120) -> DataSet:
    """``name``.csv or ``name``.csv.gz, whose last column is the label; generated if no folder."""
    if folder is None:
        X, y = make_classification(
            generated_rows, 20, n_informative=8, weights=[0.7], flip_y=0.1,
            random_state=zlib.crc32(name.encode()),
        )  # fmt: skip
        return DataSet(name, pl.DataFrame(X), y == 1)
    path = next(folder.glob(f"{name}.csv*"), None)
    if path is None:
        raise SystemExit(f"{folder} has no {name}.csv or {name}.csv.gz. See docs/studies.md.")
    frame = pl.read_csv(path, infer_schema_length=None)
    labels = frame[:, -1].cast(pl.String).to_numpy()
    first = FIRST_CLASS.get(name, min(labels))
    second = labels != first
    return DataSet(name, frame[:, :-1], second, (first, labels[second][0]))
