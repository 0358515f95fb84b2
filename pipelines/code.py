"""Hash the source that a module runs, so that editing code redoes the work that used it and no other."""

import ast
import hashlib
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("data", "heatmaps", "teachers", "students", "pipelines")
_NOT_FOLLOWED = ("pipelines.settings", "pipelines.cluster")
"""These import or serve every stage. What the settings say is hashed separately."""


def _files(module: str) -> list[Path]:
    path = ROOT.joinpath(*module.split("."))
    if module.split(".")[0] not in PACKAGES or module in (*_NOT_FOLLOWED, *PACKAGES):
        return []
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.suffix in (".py", ".html"))
    return [file for file in [path.with_suffix(".py")] if file.exists()]


@cache
def _imports(file: Path) -> list[str]:
    modules = []
    for node in ast.walk(ast.parse(file.read_bytes() if file.suffix == ".py" else "")):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            inner = [f"{node.module}.{alias.name}" for alias in node.names]
            modules += [name if _files(name) else node.module for name in inner]
    return modules


@cache
def source_hashes(module: str) -> dict[str, str]:
    """For the module and all of ours that it imports, directly or not."""
    seen, waiting = set(), _files(module)
    while waiting:
        if (file := waiting.pop()) not in seen:
            seen.add(file)
            waiting += [found for name in _imports(file) for found in _files(name)]
    return {
        file.relative_to(ROOT).as_posix(): hashlib.sha256(file.read_bytes()).hexdigest()[:12]
        for file in sorted(seen)
    }
