"""The examples in the docstrings, the manual and examples/ all run."""

import doctest
import importlib
import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import verosim as vs

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    importlib.import_module("matplotlib.pyplot").close("all")


def docstrings():
    """The docstring of each class, method and function of the package, by name."""
    names = [found.name for found in pkgutil.walk_packages(vs.__path__, "verosim.")]
    owned = {
        value
        for name in names
        for value in vars(importlib.import_module(name)).values()
        if (inspect.isclass(value) or inspect.isfunction(value)) and value.__module__.startswith("verosim")
    }
    found = {}
    for value in owned:
        found[f"{value.__module__}.{value.__name__}"] = value.__doc__
        for name, member in vars(value).items():
            found[f"{value.__module__}.{value.__name__}.{name}"] = getattr(member, "__doc__", None)
    return {name: text for name, text in sorted(found.items()) if isinstance(text, str) and ">>>" in text}


@pytest.mark.parametrize(("name", "text"), docstrings().items(), ids=list(docstrings()))
def test_docstring(name, text):
    test = doctest.DocTestParser().get_doctest(text, {"vs": vs, "np": np}, name, None, 0)
    assert (
        doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(test).failed
        == 0
    )


@pytest.mark.parametrize("name", [name for name in vs.__all__ if not name.startswith("_")])
def test_every_public_name_has_an_example(name):
    assert ">>>" in getattr(vs, name).__doc__


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual(page):
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(block, page.name, "exec"), names)
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda script: script.name)
def test_example(script, capsys, monkeypatch):
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr("sys.argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
