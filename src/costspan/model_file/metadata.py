"""What a model remembers of its training file."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from costspan.arrays import require
from costspan.io.dataset import Dataset
from costspan.rows.shares import Prevalence
from costspan.wording import Wording


@dataclass(frozen=True)
class Metadata:
    """What ``costspan fit`` notes of the training file. After ``load`` it is ``metadata_``."""

    target: str | None = None
    weight: str | None = None
    prevalence: float | None = None
    one_vs_rest: bool = False
    columns: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    ignored: dict[str, str] = field(default_factory=dict)
    unit: str | None = None
    row_name: str | None = None

    def __post_init__(self) -> None:
        require(isinstance(self.columns, list) and isinstance(self.features, list), "metadata")
        require(all(isinstance(name, str) for name in self.columns + self.features), "metadata")
        texts = self.target, self.weight, self.unit, self.row_name
        require(all(isinstance(text, str | None) for text in texts), "metadata")
        require(isinstance(self.prevalence, float | None), "metadata")
        require(isinstance(self.one_vs_rest, bool) and isinstance(self.ignored, dict), "metadata")

    @classmethod
    def of(
        cls, dataset: Dataset, one_vs_rest: bool, prevalence: Prevalence | None, wording: Wording
    ) -> Self:
        """Of a share for each class, only that of two classes' ``pos_label`` is noted."""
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
            unit=wording.unit,
            row_name=wording.row_name,
        )

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)
