"""Imports run one way, in Python and in Rust, in the order that docs/architecture.md gives."""

import ast
import graphlib
import re
from pathlib import Path
from typing import NamedTuple

import pytest
from conftest import run_python

ROOT = Path(__file__).parent.parent
PYTHON, RUST = ROOT / "python" / "verosim", ROOT / "src"
# The extension's stubs name Python's types, but it stands below them all.
CORE = "_core"
# Any result may draw itself, so this package alone is imported from below, on first use.
PLOT = "_plot"


def documented_order(heading):
    """The names in the first column of the manual's table under `heading`, lowest layer first."""
    manual = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    table = manual.partition(f"| {heading} |")[2].partition("\n\n")[0]
    cells = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    return [name for cell in cells for name in re.findall(r"`(\w+)`", cell)][::-1]


PACKAGES = documented_order("Package in `python/verosim/`")
FOLDERS = documented_order("Folder in `src/`")


def module_name(path):
    return ".".join(path.relative_to(PYTHON.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(path): path for path in sorted(PYTHON.rglob("*.py"))}


class Import(NamedTuple):
    source: str
    target: str
    # "load" at the top of a module, "call" inside a function, or "typing" for annotations alone.
    when: str


def package(module):
    return module.split(".")[1] if "." in module else module


def imports_under(node, source, when="load"):
    if isinstance(node, ast.FunctionDef):
        when = "call"
    elif isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        when = "typing"
    elif isinstance(node, ast.Import):
        yield from (Import(source, alias.name, when) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert node.level == 0, f"{source} has a relative import"
        for alias in node.names:
            inner = f"{node.module}.{alias.name}"
            yield Import(source, inner if inner in MODULES or alias.name == CORE else node.module, when)
    for child in ast.iter_child_nodes(node):
        yield from imports_under(child, source, when)


IMPORTS = [
    found
    for name, path in MODULES.items()
    for found in imports_under(ast.parse(path.read_text(encoding="utf-8")), name)
    if found.target.split(".")[0] == "verosim" and package(found.target) != CORE
]


def test_every_python_package_has_its_place_and_its_tests():
    assert {package(name) for name in MODULES} == {"verosim", *PACKAGES}
    assert [name for name in PACKAGES if not list((ROOT / "tests" / name[1:]).glob("test_*.py"))] == []


def test_a_python_package_imports_only_from_below():
    rank = [*PACKAGES, "verosim"].index
    upward = [own for own in IMPORTS if rank(package(own.target)) > rank(package(own.source))]
    assert [own for own in upward if (package(own.target), own.when) != (PLOT, "call")] == []


def test_only_plots_are_imported_inside_functions():
    assert {package(own.target) for own in IMPORTS if own.when == "call"} == {PLOT}


def test_no_python_modules_import_each_other_in_a_circle():
    # Annotations may go round within a package: a fit bootstraps into a batch, which hands out fits.
    graph = graphlib.TopologicalSorter()
    for own in IMPORTS:
        if own.when == "load":
            graph.add(own.source, own.target)
    assert set(graph.static_order()) >= {"verosim", "verosim._fits._fit"}


def test_slow_packages_wait_until_they_are_needed():
    loaded = set(run_python("import sys; print(*sys.modules)").split())
    slow = {"formulaic", "matplotlib", "narwhals", "pandas", "scipy", "tqdm", f"verosim.{PLOT}"}
    assert loaded & slow == set()


def rust_code(path):
    return re.sub(r"//.*", "", path.read_text(encoding="utf-8"))


def rust_files(folder):
    return sorted([*RUST.glob(f"{folder}.rs"), *RUST.glob(f"{folder}/**/*.rs")])


def names_from_the_root(path):
    """What follows `crate::` in a file, or as many `super::` as lead there."""
    depth = len(path.relative_to(RUST).parts) - (path.name == "mod.rs")
    # An inner `mod tests` is one level deeper, so its `super::` may give names that are no folder's.
    root = rf"(?<![\w:])(?:crate::|(?:super::){{{depth}}})"
    for single, group in re.findall(rf"{root}(?:(\w+)|\{{([^;]*)\}};)", rust_code(path)):
        while "{" in group:
            group = re.sub(r"\{[^{}]*\}", "", group)
        yield from [single] if single else re.findall(r"(?:^|,)\s*(\w+)", group)


def test_every_rust_folder_has_its_place():
    assert {path.stem for path in RUST.iterdir()} == {"lib", *FOLDERS}


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_rust_folder_imports_only_from_below(folder):
    # An exported macro is named from the crate's root, but belongs to the folder that defines it.
    homes = {own: own for own in FOLDERS} | {
        macro: own
        for own in FOLDERS
        for path in rust_files(own)
        for macro in re.findall(r"#\[macro_export\]\s*macro_rules! (\w+)", rust_code(path))
    }
    above = FOLDERS[FOLDERS.index(folder) + 1 :]
    uses = [(path.name, name) for path in rust_files(folder) for name in names_from_the_root(path)]
    assert [(file, name) for file, name in uses if homes.get(name) in above] == []


def test_only_the_bindings_know_python():
    knowing = [folder for folder in FOLDERS if any("pyo3" in rust_code(path) for path in rust_files(folder))]
    assert knowing == ["bindings"]
