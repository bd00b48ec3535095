"""Data flows one way, and the library stays free of Beam."""

import ast
import re
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.utils import canonicalize_name

CHECKOUT = Path(__file__).parents[1]
LIBRARY = CHECKOUT / "matching"
SOURCE = [*LIBRARY.rglob("*.py"), *(CHECKOUT / "beam_jobs").rglob("*.py")]
OF_BEAMS_EXTRAS = {"botocore"}
PARTS = """errors threads urls kernels storage tables logs sources content safety sessions segments ctr bandits ranking
    delivery steps serving exports report publishing updating keywords api""".split()


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_each_part_imports_only_from_those_before_it_and_never_beam():
    wrong = []
    for file in set(LIBRARY.rglob("*.py")) - {LIBRARY / "__init__.py"}:
        allowed = PARTS[: PARTS.index(file.relative_to(LIBRARY).parts[0].removesuffix(".py")) + 1]
        for name in imports(file):
            package, part, *_ = [*name.split("."), ""]
            if package in ("apache_beam", "beam_jobs") or (package == "matching" and part not in allowed):
                wrong.append((file.name, name))
    assert not wrong


def test_help_imports_nothing_slow():
    script = "import sys; from beam_jobs.cli import main; main(['run', '--help']); print(*sys.modules, file=sys.stderr)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr.split()
    assert not {"apache_beam", "numpy", "polars", "pandas", "numba", "sklearn"} & set(loaded)


def test_no_modules_import_each_other_in_a_circle():
    modules = {".".join(file.relative_to(CHECKOUT).with_suffix("").parts): file for file in SOURCE}
    needs = {
        module: {each for name in imports(file) for each in (name, name.rpartition(".")[0]) if each in modules}
        for module, file in modules.items()
    }
    assert set(TopologicalSorter(needs).static_order()) == set(modules)


def test_no_two_public_classes_share_a_name():
    nodes = (node for file in SOURCE for node in ast.parse(file.read_text()).body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef) and not node.name.startswith("_"))
    assert not [name for name, count in names.items() if count > 1]


def test_each_library_that_is_imported_is_declared():
    declared = set(
        map(canonicalize_name, re.findall(r'(?m)(?:^ +|, |\[)"([\w.-]+)', (CHECKOUT / "setup.py").read_text()))
    )
    packages = {name.partition(".")[0] for file in SOURCE for name in imports(file)}
    packages -= {*sys.stdlib_module_names, "matching", "beam_jobs", "compression", *OF_BEAMS_EXTRAS}
    owners = packages_distributions()
    assert not [name for name in packages if declared.isdisjoint(map(canonicalize_name, owners.get(name, [name])))]
