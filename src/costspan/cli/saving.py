"""The flags that say where a new model goes, and whether it must earn its place."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from costspan.cli.console import tell
from costspan.cli.flags import flag
from costspan.exceptions import notify
from costspan.io.output import is_replaceable

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from costspan.evaluation.result import Estimate
    from costspan.model_file.metadata import Metadata


@dataclass(frozen=True)
class SavingFlags:
    """The flags that save a model."""

    model: Path | None = flag("FILE", "Save the model here.")
    only_if_better: bool = flag(
        None,
        "Save it only if the verdict is to use it, and otherwise exit with status 3.",
        "--only-if-better",
        default=False,
    )

    def check(self, compares_models: bool) -> None:
        """Give a notice if a model may be replaced without having been compared with."""
        if self.only_if_better and not compares_models and self.model and self.model.is_file():
            notify(
                f"The new model is not compared with the one in {self.model}, which it may "
                f"replace. To require that it beats that one, add --against-model {self.model}."
            )

    def save_before_estimate(self, fitted: "BaseEstimator", metadata: "Metadata") -> None:
        """Save a model that needs no verdict, so that stopping a long estimate loses nothing."""
        if not self._waits:
            self.save(fitted, metadata)

    def save_after_estimate(
        self, fitted: "BaseEstimator", metadata: "Metadata", estimate: "Estimate | None"
    ) -> str | None:
        """Save the model with its estimate or, if it has not earned that, return the reason."""
        if self.only_if_better and (estimate is None or estimate.verdict != "use"):
            why = f"The verdict is {estimate.verdict!r}" if estimate else "There is no verdict"
            kept = f", and {self.model} is as it was" if self.model and self.model.exists() else ""
            return f"{why}, so the new model is not saved{kept}."
        if estimate is not None:
            at = estimate.central
            metadata = replace(metadata, verdict=estimate.verdict, cost=at.cost, cost_ci=[*at.ci])
        if self._waits:
            self.save(fitted, metadata)
        elif self.model and estimate:
            _write(fitted, metadata, self.model)
        return None

    def save(self, fitted: "BaseEstimator", metadata: "Metadata") -> None:
        """Save the model with its metadata, or say that it is not kept if there is no path."""
        if self.model is None:
            tell("The model is not kept. Add --model FILE to save it.")
        else:
            _write(fitted, metadata, self.model)
            tell(f"Model saved to {self.model}")

    @property
    def _waits(self) -> bool:
        """Whether saving waits for the estimate: for its verdict, or as a pipe takes one model."""
        return self.only_if_better or bool(self.model and not is_replaceable(self.model))


def _write(fitted: "BaseEstimator", metadata: "Metadata", path: Path) -> None:
    from costspan.model_file.store import save
    from costspan.model_selection.meta_estimators import last_step
    from costspan.report.words import policy_sentences

    classifier = last_step(fitted).set_params(verbose=0, n_jobs=None)
    costs, limits = policy_sentences(classifier.policy_, metadata.prevalence)
    fitted.metadata_ = replace(metadata, costs=costs, limits=limits).as_dict()
    save(fitted, path)
