"""``help()`` on a public name shows every parameter, what is returned, and an example."""

import inspect
import re
import typing

import pytest
from numpydoc.docscrape import NumpyDocString

import costspan

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (costspan, costspan.plot, costspan.theory)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}


def own_members(cls):
    """The public methods and properties that costspan wrote, and did not inherit from elsewhere."""
    for name, member in inspect.getmembers(cls):
        function = inspect.unwrap(getattr(member, "fget", member))
        if not name.startswith("_") and str(getattr(function, "__module__", "")).startswith(
            "costspan"
        ):
            yield name, member


MEMBERS = {
    f"{path}.{name}": member
    for path, value in PUBLIC.items()
    if inspect.isclass(value)
    for name, member in own_members(value)
}
NOT_BUILT_BY_USERS = (Exception, costspan.DecisionPolicy)
CALLABLES = {
    path: value
    for path, value in (PUBLIC | MEMBERS).items()
    if callable(value) and not (inspect.isclass(value) and issubclass(value, NOT_BUILT_BY_USERS))
}


def parsed(value):
    return NumpyDocString(inspect.getdoc(value) or "")


@pytest.mark.parametrize("path", PUBLIC)
def test_a_public_name_has_an_example(path):
    assert any(">>>" in line for line in parsed(PUBLIC[path])["Examples"])


def test_every_public_name_method_and_property_has_a_summary_and_no_placeholder():
    assert len(MEMBERS) > 80
    texts = {path: inspect.getdoc(value) or "" for path, value in (PUBLIC | MEMBERS).items()}
    assert [path for path, text in texts.items() if not text or "$" in text] == []


@pytest.mark.parametrize("path", CALLABLES)
def test_every_parameter_and_result_is_described_and_has_a_real_type(path):
    value, signature = CALLABLES[path], inspect.signature(CALLABLES[path])
    parameters = {name: p for name, p in signature.parameters.items() if name != "self"}
    described = [
        name.lstrip("*")
        for entry in parsed(value)["Parameters"]
        for name in entry.name.split(", ")
        if entry.type and entry.desc
    ]
    assert sorted(described) == sorted(parameters)
    annotations = [parameter.annotation for parameter in parameters.values()]
    if not inspect.isclass(value):
        assert bool(parsed(value)["Returns"]) == (signature.return_annotation is not None)
        annotations.append(signature.return_annotation)
    assert inspect.Parameter.empty not in annotations and typing.Any not in annotations
    assert not re.search(r"\bAny\b", str(annotations))
