"""The package's public names, and the direction of its imports."""

import ast
import subprocess
import sys
from importlib import import_module

import pytest

import densel
from densel import dependencies
from densel.base.sampler import BaseSampler, InMemorySampler
from densel.base.sized_sampler import SizedSampler
from densel.dependencies import PACKAGE_DIRECTORY, find_source_files, find_transitive_imports
from densel.registry import REGISTRY, make_sampler

FAMILIES = {entry.module.split(".")[0] for entry in REGISTRY.values()} | {"ishibuchi"}
# A subpackage or top-level module may import itself and those in earlier layers.
LAYERS = [
    {"dependencies", "messages"},
    {"jit"},
    {"preprocessing"},
    {"sampling"},
    {"algorithms", "sources"},
    {"base"},
    FAMILIES,
    {"model_selection", "registry"},
    {"__init__"},
    {"report"},
    {"evaluation", "tables"},
    {"cli", "migration", "study"},
    {"__main__"},
]
LAYER_INDICES = {name: index for index, layer in enumerate(LAYERS) for name in layer}


def iter_imported_names(path):
    """Yield the dotted name of each `from densel... import` member, at any depth in the file."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path}: `dependencies` cannot follow a relative import"
            if node.module.split(".")[0] == "densel":
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            for alias in node.names:
                assert not alias.name.startswith("densel."), f"{path}: use `from`"
                if alias.name == "densel":
                    yield "densel.__init__"


def find_imported_components(path):
    """Return the subpackages and top-level modules that the file imports."""
    names = {name.split(".")[1] for name in iter_imported_names(path)}
    return {name if name in LAYER_INDICES else "__init__" for name in names}


def test_imports_follow_layer_order_and_families_are_independent():
    violations = []
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        component = path.relative_to(PACKAGE_DIRECTORY).parts[0].removesuffix(".py")
        assert component in LAYER_INDICES, f"Add {component} to LAYERS."
        for imported in find_imported_components(path) - {component}:
            if LAYER_INDICES[imported] >= LAYER_INDICES[component]:
                violations.append((path, imported))
    assert violations == []


def test_modules_have_no_import_cycle():
    modules = [path for path in PACKAGE_DIRECTORY.rglob("*.py") if path.stem != "__init__"]
    imports = {
        path: set(find_transitive_imports(path)).intersection(modules) - {path} for path in modules
    }
    assert [(a, b) for a in imports for b in imports[a] if a in imports[b]] == []


def test_import_pattern_finds_the_same_files_as_ast():
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        names = set(iter_imported_names(path)) - {"densel.__init__"}
        modules = (names | {name.rpartition(".")[0] for name in names}) - {"densel"}
        expected = {dependencies._find_module_file(module) for module in modules} - {None}
        assert set(dependencies._find_direct_imports(path)) == expected, path


@pytest.mark.parametrize("base_class", [InMemorySampler, SizedSampler])
def test_sampler_without_select_method_is_abstract(base_class):
    with pytest.raises(TypeError, match="_select"):
        type("IncompleteSampler", (base_class,), {})()


def test_source_files_include_transitive_imports():
    names = {
        path.relative_to(PACKAGE_DIRECTORY).as_posix()
        for path in find_source_files("algorithms.svm.grid")
    }
    assert {"algorithms/svm/grid.py", "algorithms/svm/cholesky.py", "jit/llvm.py"} <= names
    assert not any(name.startswith("density") for name in names)


def test_source_files_include_lazy_imports():
    assert PACKAGE_DIRECTORY / "algorithms/svm/grid.py" in find_source_files(
        "evaluation.classifiers"
    )


def test_importing_the_package_loads_no_heavy_dependency():
    program = "import sys, densel.cli; densel.__version__; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"matplotlib", "numba", "numpy", "pandas", "snakemake"}.isdisjoint(loaded_modules)


def test_type_stub_exports_every_public_name():
    stub = (PACKAGE_DIRECTORY / "__init__.pyi").read_text().splitlines()
    expected = {
        f"from {getattr(densel, name).__module__} import {name} as {name}"
        for name in densel.__all__
    }
    assert {line for line in stub if line.startswith("from ")} == expected


def test_every_public_sampler_is_registered():
    public = {name: getattr(densel, name) for name in densel.__all__}
    samplers = {
        name: value
        for name, value in public.items()
        if isinstance(value, type) and issubclass(value, BaseSampler)
    }
    assert densel.all_samplers() == samplers
    assert samplers["CNN"] is import_module("densel.neighbours.cnn").CNN


@pytest.mark.parametrize("name", REGISTRY)
def test_registry_entry_matches_its_sampler(name):
    entry = REGISTRY[name]
    sampler = make_sampler(name, size=7, unknown=1)
    parameters = sampler.get_params()
    assert isinstance(sampler, SizedSampler) == entry.is_general_purpose
    assert (parameters.get("size") == 7) == entry.takes_size
    assert entry.preset.items() <= parameters.items()


def test_unknown_sampler_name_raises():
    with pytest.raises(AttributeError, match="Sampler"):
        densel.Sampler  # noqa: B018
    with pytest.raises(ValueError, match=r"'representative'.*not 'best'"):
        make_sampler("best")
