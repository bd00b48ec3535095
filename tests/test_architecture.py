"""Data flows one way, and the library stays free of Beam."""

import ast
import subprocess
import sys
from pathlib import Path

LIBRARY = Path(__file__).parents[1] / "matching"
PARTS = """errors urls kernels storage tables logs sources content safety sessions segments ctr bandits ranking delivery
    steps serving exports report publishing keywords api""".split()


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
