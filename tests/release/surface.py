"""Lists what a program can reach: names, parameters, attributes, flags and JSON keys.

With a release installed, ``python -m tests.release.surface RELEASE`` pins those of its names that
are documented, and that no earlier release's file has.
"""

import contextlib
import inspect
import json
import re
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
import typer
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

import costspan as cs
from costspan.cli.app import app
from tests.oracles import logistic_rows, orders

LABELS = "--target outcome --positive fraud"
COMMANDS = {
    "inspect": "inspect orders.csv",
    "fit": f"fit orders.csv {LABELS} --fn-cost 2:6 --method path --kernel rbf --C 1 --model m",
    "fit auto": f"fit orders.csv {LABELS} --no-estimate",
    "evaluate": "evaluate m orders.csv",
    "monitor": "monitor m orders.csv",
    "scores": f"scores orders.csv {LABELS} --score amount --fn-cost 2:6",
    "compare": f"compare orders.csv {LABELS} --fn-cost 2:6 --method cisvm --splits 2",
    "scores with limits": f"scores acted.csv {LABELS} --score amount --fn-cost 2:6 --model s "
    "--capacity 30 --forbid fraud:amount<200 --by channel --against old --label-name ok=fine "
    "--observed-under ok --taken taken --chance 50%",
    "inspect model": "inspect s",
    "monitor scores": "monitor s shifted.csv",
    "roc": f"roc orders.csv {LABELS} --loss square",
}

LISTED_APART = {
    "span",
    "span_",
    "profile",
    "envelope",
    "asymmetry_envelope",
    "both",
    "roc",
    "policy_",
}
FOR_MAINTAINERS = {"architecture", "model-file", "commands"}
# These are internal, although the manual uses their names for other things.
INTERNAL = re.compile(r"\.(basis|held_out\.|table|types_\[|limits\[0\]\.actions)")


def parameters(owner, function):
    """A line for each keyword, and one for each place at which it can be given by position."""
    try:
        found = list(inspect.signature(function).parameters.values())
    except ValueError:  # An exception's constructor is built in.
        return
    for place, parameter in enumerate(found):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{owner}(#{place} is {parameter.name})"
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            yield f"{owner}({parameter.name})"
            if parameter.default is not parameter.empty:
                yield f"{owner}({parameter.name} is optional)"


def exports():
    for module in (cs, cs.plot, cs.theory):
        for name in module.__all__:
            yield f"{module.__name__}.{name}"
            if callable(value := getattr(module, name)):
                yield from parameters(f"{module.__name__}.{name}", value)


def is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("costspan")


def attributes(path, value, depth=3):
    """The public attributes of an object, and of the costspan objects that it holds."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list) and value:
        path, value = f"{path}[0]", value[0]
    if not is_ours(type(value)) or not depth:
        return
    for place, name in enumerate(getattr(value, "_fields", ())):
        yield f"{path}[{place}] is {name}"
    for name in dir(value):
        if name.startswith("_") or not hasattr(value, name):
            continue
        member = getattr(value, name)
        # From Python 3.14 a partial counts as a routine.
        if isinstance(member, partial) or not inspect.isroutine(member):
            yield f"{path}.{name}"
            if name not in LISTED_APART and name != "basis":
                yield from attributes(f"{path}.{name}", member, depth - 1)
        elif is_ours(member):
            yield f"{path}.{name}"
            yield from parameters(f"{path}.{name}", member)


def results():
    X, y, _ = logistic_rows(80)
    costs, theory = {"fn_cost": (2, 6)}, cs.theory
    limits = [cs.Capacity(1, 30), cs.Budget(40, spend={1: 1})]
    models = {
        "CISVM": cs.CISVM(kernel="linear", **costs),
        "CSSVM": cs.CSSVM(C=1, **costs),
        "CODIS": cs.CODIS(C=1, gamma=1, **costs),
        "CODIS around": cs.CODIS(LogisticRegression(), **costs),
        "AsymmetryPathClassifier": cs.AsymmetryPathClassifier(C=1, **costs),
        "CostSpanClassifier": cs.CostSpanClassifier(**costs),
        "CostThresholdClassifier": cs.CostThresholdClassifier(LogisticRegression(), **costs),
        "ScoreClassifier": cs.ScoreClassifier(0, limits=limits, **costs),
    }
    found = {name: model.fit(X, y) for name, model in models.items()}
    estimate = cs.estimate_cost(models["CostThresholdClassifier"], X, y)
    roc, comparison = cs.asymmetry_roc(X, y), cs.compare(["cssvm"], X, y, n_splits=2, **costs)
    population = theory.Population(theory.gaussian([1], [[2]]), theory.gaussian([0], [[1]]))
    matplotlib.use("Agg")
    return found | {
        "TableEncoder": cs.TableEncoder().fit(orders().select("age")),
        "TableEncoder on text": cs.TableEncoder().fit(orders().select("channel")),
        "CostSamples": cs.CostSamples([1, 2]),
        "CostSpan": cs.CostSpan(**costs),
        "estimate_cost": estimate,
        "against": estimate.against(X[:, 0]),
        "policy": models["ScoreClassifier"].policy_,
        "what_if": estimate.what_if(estimate.span.low),
        "monitor": models["CostThresholdClassifier"].monitor(X + 1),
        "cost_profile": cs.cost_profile(y, scores=X[:, 0], **costs),
        "roc_envelope": cs.roc_envelope(y, X),
        "best": cs.roc_envelope(y, X).best(),
        "asymmetry_roc": roc,
        "best_training": roc.best_training(0.5),
        "compare": comparison,
        "tally": comparison.tally("cssvm", "svm"),
        "svm_path": cs.svm_path(X, y),
        "linear_path": cs.linear_path(X, y),
        "Population": population,
        "extreme": theory.extreme(population),
        "risks": theory.risks(theory.interval_loss, y, X[:, 0], (2, 6)),
        "CostDisplay": cs.plot.CostDisplay(estimate.profile).plot(),
        "RegretDisplay": cs.plot.RegretDisplay(estimate.profile).plot(),
        "RocEnvelopeDisplay": cs.plot.RocEnvelopeDisplay(estimate.profile).plot(),
        "CalibrationDisplay": cs.plot.CalibrationDisplay.from_predictions(y, np.full(80, 0.3)),
        "AsymmetryRocDisplay": cs.plot.AsymmetryRocDisplay(roc).plot(),
        "MismatchDisplay": cs.plot.MismatchDisplay(roc).plot(),
    }


def returned_attributes():
    for name, value in results().items():
        yield from attributes(name, value)


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        for parameter in command.params:
            for flag in (*parameter.opts, *parameter.secondary_opts):
                yield f"costspan {name} {flag}"


def keys(path, node):
    if isinstance(node, list) and node:
        yield from keys(f"{path}[0]", node[0])
    elif isinstance(node, dict):
        for key, child in node.items():
            yield f"{path}.{key}"
            yield from keys(f"{path}.{key}", child)


def json_keys():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        orders().write_csv("orders.csv")
        orders().with_columns(amount=9 * orders()["amount"]).write_csv("shifted.csv")
        acted = {"taken": np.resize(["ok", "fraud"], 120), "old": orders()["age"].fill_null(40)}
        orders().with_columns(**acted).write_csv("acted.csv")
        for name, line in COMMANDS.items():
            result = CliRunner().invoke(app, [*line.split(), "--json"], catch_exceptions=False)
            assert result.exit_code == 0, result.stderr
            yield from keys(f"{name} --json ", json.loads(result.stdout))


def surface():
    return {*exports(), *returned_attributes(), *flags(), *json_keys()}


def pinned():
    files = Path(__file__).parent.glob("*.txt")
    return {line for file in files for line in file.read_text().splitlines()}


def documented_words():
    """The names that the user's manual writes as code, and those of docstrings' entries."""
    pages = set(Path(__file__).parents[2].glob("docs/**/*.md"))
    texts = [page.read_text("utf-8") for page in pages if page.stem not in FOR_MAINTAINERS]
    code = re.findall(r"(?s)```.*?```|`.*?`", "".join(texts))
    values = [getattr(module, name) for module in (cs, cs.plot) for name in module.__all__]
    docstrings = "\n".join(inspect.getdoc(own) or "" for own in [*values, *results().values()])
    code += re.findall(r"(?m)^[\w, ]+(?= : )|``.*?``", docstrings)
    return set(re.findall(r"\w+", " ".join(code)))


def newly_documented():
    """All exports, flags and JSON keys, and the attributes whose every part is documented."""
    words = documented_words()
    parts = {line: re.findall(r"\.(\w+)", line) for line in returned_attributes()}
    attributes = {line for line, names in parts.items() if words.issuperset(names)}
    attributes -= set(filter(INTERNAL.search, attributes))
    return {*exports(), *attributes, *flags(), *json_keys()} - pinned()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    file = Path(__file__).with_name(f"{sys.argv[1]}.txt")
    with file.open("x") as stream:  # A release's file is never written twice.
        print(*sorted(newly_documented()), sep="\n", file=stream)
