"""What a model remembers of its training, including where the file's columns stood."""

import hashlib
import platform
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Self

from costspan.arrays import Label, require
from costspan.exceptions import InputError
from costspan.io.data_files import file_names, name_of
from costspan.io.dataset import Dataset
from costspan.io.readers.table import Table, is_blank
from costspan.model_selection.rows import Prevalence
from costspan.preprocessing.cells.text import is_positional, positional_name
from costspan.preprocessing.cells.text_column import categories
from costspan.preprocessing.labels import keys_of
from costspan.runtime.size_limits import MAX_COLUMNS
from costspan.version import __version__
from costspan.wording import Wording

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "lightgbm", "numba", "polars")


@dataclass(frozen=True)
class Metadata:
    """What ``costspan fit`` notes of its work. After ``load`` it is ``metadata_``.

    It has no date and no folder, so that two identical fits give identical files.
    """

    target: str | None = None
    weight: str | None = None
    prevalence: float | None = None
    one_vs_rest: bool = False
    columns: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    ignored: dict[str, str] = field(default_factory=dict)
    unit: str | None = None
    row_name: str | None = None
    label_names: dict[str, str] = field(default_factory=dict)
    text_columns: list[str] = field(default_factory=list)
    """The features that are free text, which a later file may lack."""
    data_name: str | None = None
    data_rows: int | None = None
    data_hash: str | None = None
    """The SHA-256 of the training file, unless that was a pipe."""
    versions: dict[str, str] = field(default_factory=dict)
    costs: list[str] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)
    """This and ``costs`` are sentences."""
    verdict: str | None = None
    cost: float | None = None
    """The estimate's central cost per row, whose 95% interval is ``cost_ci``."""
    cost_ci: list[float] | None = None

    def __post_init__(self) -> None:
        for names in (self.columns, self.features, self.text_columns, self.costs, self.limits):
            require(isinstance(names, list) and all(isinstance(n, str) for n in names), "metadata")
        texts = [self.target, self.weight, self.unit, self.row_name]
        texts += [self.data_name, self.data_hash, self.verdict]
        require(all(isinstance(text, str | None) for text in texts), "metadata")
        require(isinstance(self.prevalence, float | None), "metadata")
        require(isinstance(self.data_rows, int | None), "metadata")
        require(isinstance(self.versions, dict) and isinstance(self.label_names, dict), "metadata")
        if self.verdict is not None:
            figures = [self.cost, *(self.cost_ci or ())]
            require([type(figure) for figure in figures] == [float] * 3, "metadata")
        require(isinstance(self.one_vs_rest, bool) and isinstance(self.ignored, dict), "metadata")

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, one_vs_rest: bool, prevalence: Prevalence | None, wording: Wording
    ) -> Self:
        """Note the training file's facts. Of two classes' shares, the positive one's is kept."""
        if isinstance(prevalence, Mapping):
            prevalence = prevalence[dataset.rows.pos_label] if dataset.rows.is_binary else None
        return cls(
            target=dataset.target,
            weight=dataset.roles.weight or None,
            prevalence=prevalence,
            one_vs_rest=one_vs_rest,
            columns=list(dataset.table.file_columns),
            features=[] if dataset.is_sparse else dataset.features,
            ignored=dataset.ignored,
            **vars(wording),
            text_columns=[name for name, type_ in dataset.types.items() if type_.kind == "text"],
        )

    def with_origin(self, data: Sequence[str], rows: int) -> Self:
        """Add the name, size and hash of the training data, and the versions of the software."""
        versions = {"costspan": __version__, "python": platform.python_version()}
        for name in _LIBRARIES:
            with suppress(PackageNotFoundError):
                versions[name] = version(name)
        return replace(
            self,
            data_name=name_of(data),
            data_rows=rows,
            data_hash=_hash_of(data),
            versions=versions,
        )

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})

    @property
    def needed(self) -> list[str]:
        """The features that every later file must have."""
        return [name for name in self.features if name not in self.text_columns]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def _hash_of(data: Sequence[str]) -> str | None:
    """Return the SHA-256 of a file, or that of several files' hashes. A stream has none."""
    digests = []
    for path in map(Path, file_names(data)):
        if not path.is_file():
            return None
        with path.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return hashlib.sha256("".join(digests).encode()).hexdigest() if digests[1:] else digests[0]


def names_by_position(
    table: Table, trained: Metadata, classes: Callable[[], list[Label]]
) -> list[str]:
    """Name the columns of a file that has no header, after those of the training file.

    The file may lack the label, and either file may end in blank columns. ``classes`` is called
    only if the width leaves open whether the label is there.
    """
    columns, features = _every_position(trained.columns), set(trained.needed)
    cells = table.frame.get_columns()

    def was_blank(name: str) -> bool:
        is_used = name in features or name == trained.target
        return not is_used and trained.ignored.get(name, "empty") == "empty"

    def fits(names: list[str]) -> bool:
        return all(map(was_blank, names[len(cells) :])) and all(map(is_blank, cells[len(names) :]))

    without_label = [name for name in columns if name != trained.target]
    fitting = list(filter(fits, (columns, without_label)))
    if not fitting:
        raise InputError(
            f"{table.source.name} has no header and {len(cells)} columns, but the training "
            f"file had {len(columns)} with its label. Add a header line, or give the same columns."
        )
    if len(fitting) == 1 or trained.target not in columns:
        return fitting[0]
    index = columns.index(trained.target)
    if features.isdisjoint(columns[index:]):
        return columns
    found, known = set(categories(cells[index]).drop_nulls().unique()), set(keys_of(classes()))
    if not (found & known if trained.one_vs_rest else found <= known):
        return without_label
    if any(name in features and is_blank(c) for name, c in zip(columns, cells, strict=False)):
        raise InputError(
            f"{table.source.name} has no header, and its column {index + 1} may be the label or a "
            "feature. Add a header line, or remove the empty column at its end."
        )
    return columns


def _every_position(columns: list[str]) -> list[str]:
    """Restore the blank columns that a model file of version 1 omits, from the others' names."""
    if not all(map(is_positional, columns)):
        return columns
    positions = [int(name.rpartition("_")[2]) for name in columns]
    # A header may have such names too, and need not number its columns in the same way.
    if positions != sorted(positions) or not 1 <= positions[0] <= positions[-1] <= MAX_COLUMNS:
        return columns
    return [positional_name(position) for position in range(1, positions[-1] + 1)]
