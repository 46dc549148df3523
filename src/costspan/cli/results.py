"""Printing an estimate, and writing its report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from costspan.cli.console import show, show_json, tell
from costspan.report import words

if TYPE_CHECKING:
    from costspan.evaluation.estimate import Estimate


def present(
    estimate: "Estimate | None",
    *,
    title: str,
    facts: Sequence[str],
    data: dict[str, Any],
    as_json: bool,
    report: Path | None,
    appendix: str = "",
) -> None:
    if report and estimate:
        from costspan.report.page import write_report

        ignored: Mapping[str, str] = data.get("ignored", {})
        write_report(
            report,
            estimate,
            title=title,
            facts=facts,
            features=data.get("features", ()),
            ignored=ignored,
        )
        tell(f"Report written to {report}")
    if as_json:
        show_json(data | {"estimate": estimate and estimate.as_dict()})
    elif estimate:
        basis = f"From {estimate.profile.rows:,} rows: {estimate.scheme}."
        table = words.aligned(words.cost_table(estimate))
        show("\n".join(words.findings(estimate)), f"{table}\n{basis}", "\n".join(facts), appendix)
    else:
        show("\n".join(facts), appendix)
