"""Build the classifier that a job file describes, for use from Python."""

import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar, cast

from costspan.cli.app import COMMANDS
from costspan.cli.cost_flags import CostFlags
from costspan.cli.fit import MethodFlags
from costspan.cli.flags import FeatureFlags, LabelFlags, ReadingFlags, RunFlags
from costspan.cli.job_file import JobFile
from costspan.cli.limit_flags import LimitFlags
from costspan.cli.loading import given_directions, given_types, roles_of
from costspan.costs import StatedCosts
from costspan.estimators.pipeline import make_method
from costspan.estimators.scores import ScoreClassifier
from costspan.model_file.store import ModelFromFile
from costspan.policy.params import LimitParams
from costspan.preprocessing.cells.column_type import ColumnType
from costspan.preprocessing.encoder import TableEncoder
from costspan.preprocessing.labels import as_label

Group = TypeVar("Group")


def read_job(path: str | os.PathLike[str]) -> ModelFromFile:
    """Return the unfitted classifier that a job file describes, as for ``costspan fit --job``.

    It has the job's method, costs, limits and column types. The keys that name files, or columns
    such as the target and the groups, are left to you: give those columns' values to ``fit``.

    Parameters
    ----------
    path : str or path
        A TOML file whose keys are the command line's flags.

    Returns
    -------
    classifier
        A :class:`ScoreClassifier` if the job has a ``score``, and otherwise that of its ``method``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "job.toml")
    ...     _ = file.write_text('positive = "fraud"\\nfn_cost = [5, 15]\\ncapacity = 20')
    ...     read_job(file)
    CostSpanClassifier(capacity=20, fn_cost=(5.0, 15.0), pos_label='fraud')
    """
    file = JobFile.read(Path(path), COMMANDS)
    if "score" not in (job := file.job_for("scores")).values:
        job = file.job_for("fit")
    values = job.joined(job.values)

    def flags(group: type[Group]) -> Group:
        names = (field.name for field in fields(group))  # type: ignore[arg-type]
        return group(**{name: values[name] for name in names if name in values})

    costs, labels, choice = flags(CostFlags), flags(LabelFlags), flags(MethodFlags)
    given, running = costs.given(), flags(RunFlags)
    limits = flags(LimitFlags).given(given)
    StatedCosts(given).check_unknowns_used(LimitParams(**limits).formulas)
    params: dict[str, Any] = {**given, **costs.params(), **choice.params(costs.criterion, limits)}
    if isinstance(shares := params.get("prevalence"), Mapping):
        params["prevalence"] = {as_label(label): share for label, share in shares.items()}
    encoder = _encoder(flags(FeatureFlags), flags(ReadingFlags), labels, values.get("against"))
    params |= {
        "pos_label": labels.positive and _as_python_label(labels.positive),
        "observed_under": labels.observed_under and as_label(labels.observed_under),
        "monotone": choice.monotone and given_directions(choice.monotone, _as_given),
        "encoder": encoder,
        "random_state": running.seed,
        "n_jobs": running.jobs,
    }
    if "score" not in values:
        if choice.method != "auto":  # An SVM needs its features scaled.
            params["encoder"] = encoder or TableEncoder()
        return cast(ModelFromFile, make_method(choice.method, **params))
    pairs = [text.partition("=") for text in values["score"]]
    by_label = {as_label(label): name for label, _, name in pairs if len(pairs) > 1}
    params |= {"calibrate": not values.get("no_calibrate")}
    del params["monotone"]
    return cast(ModelFromFile, ScoreClassifier(by_label or values["score"][0], **params))


def _encoder(
    features: FeatureFlags, reading: ReadingFlags, labels: LabelFlags, against: list[str] | None
) -> TableEncoder | None:
    """Return the encoder for the job's columns, or None if it says nothing of them."""
    types = dict(given_types(features, _as_given))
    for name, reason in roles_of(labels, features.time, against).no_features.items():
        types.setdefault(name, ColumnType("ignore", reason))
    if not (types or reading.decimal or reading.date_order):
        return None
    return TableEncoder(types=types, decimal=reading.decimal, date_order=reading.date_order)


def _as_given(name: str, flag: str) -> str:
    return name


def _as_python_label(text: str) -> Any:
    """Guess the label's type in y, since the command line reads every label as text."""
    return {"true": True, "false": False}.get(text, as_label(text))
