"""The command ``costspan export``, which writes a saved model as an ONNX file."""

from pathlib import Path
from typing import Annotated

from typer import Option

from costspan.cli.console import aligned, show, tell
from costspan.cli.cost_flags import CostFlags
from costspan.cli.flags import ModelFile
from costspan.cli.limit_flags import LimitFlags
from costspan.cli.predict import with_flags
from costspan.exceptions import InputError
from costspan.io.output import check_outputs


def export(
    model: ModelFile,
    costs: CostFlags,
    limits: LimitFlags,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
) -> None:
    """Write a model as an ONNX file, which decides without costspan or Python."""
    from costspan.model_file.applying import SavedModel

    if out.suffix.lower() != ".onnx":  # A job's own "out" may name a list of decisions.
        raise InputError(f"--out {out} is not named as an ONNX file. End the name in .onnx.")
    changes = costs.given()
    check_outputs([out], [model, *costs.files])
    decider = with_flags(SavedModel(model), changes, costs, limits)

    from costspan.export import onnx_file

    inputs, checked_rows = onnx_file.export(decider, out)
    show(
        aligned([["Input", "What to give"], *([own["name"], own["description"]] for own in inputs)])
    )
    if checked_rows:
        tell(f"In onnxruntime, it gave the model's decisions for {checked_rows:,} made-up rows.")
    tell(f"Model written to {out}. Its output 'notice' must be read along with each 'prediction'.")
