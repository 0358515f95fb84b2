"""Teachers that are not ours: a user's class, or a folder of another tool's predictions."""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

from data.errors import InputError
from data.formats import FORMAT_OF_SUFFIX


def class_file(reference: str, root: Path) -> Path:
    """The source of `module:Class`. The module is looked for in the workspace, then among installed ones."""
    module, _, name = reference.partition(":")
    if not name.isidentifier() or not all(part.isidentifier() for part in module.split(".")):
        raise InputError(f"python: {reference!r} must look like my_module:MyTracker")
    # Last on the path, so that the workspace's own data.py hides nothing of ours.
    if str(root) not in sys.path:
        sys.path.append(str(root))
    try:
        spec = importlib.util.find_spec(module)
    except ImportError:
        spec = None
    if spec is None or spec.origin is None:
        raise InputError(f"python: there is no module {module!r} in {root} or among the installed ones")
    return Path(spec.origin)


def load_class(reference: str, root: Path) -> Any:
    file = class_file(reference, root)
    module, _, name = reference.partition(":")
    if not hasattr(loaded := importlib.import_module(module), name):
        raise InputError(f"{file}: defines no {name}")
    return getattr(loaded, name)


def prediction_file(folder: Path, clip_id: str) -> Path:
    for ending in ("", "_ball"):
        for suffix in FORMAT_OF_SUFFIX:
            if (path := folder / f"{clip_id}{ending}{suffix}").exists():
                return path
    raise InputError(f"{folder / clip_id}.csv: this teacher has no predictions for the clip")
