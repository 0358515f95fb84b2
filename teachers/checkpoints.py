"""Open other people's torch checkpoints without running any code from them."""

import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from data.errors import InputError

_WEIGHTS_KEYS = ("model", "model_state_dict", "state_dict")
_USUAL_FOREIGNERS = (
    "builtins.getattr",
    "easydict.EasyDict",
    "mmengine.logging.history_buffer.HistoryBuffer",
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
)
"""Only a zipped checkpoint can be asked which foreign names it holds; these cover the older format."""


class _Inert:
    """Stands in for a foreign class or function, and forgets whatever it is given."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


class _InertDict:
    """Stands in for a foreign mapping, since torch fills no class of mapping but Python's own."""

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()


def _load(path: Path) -> object:
    names = set(_USUAL_FOREIGNERS)
    if zipfile.is_zipfile(path):
        names.update(torch.serialization.get_unsafe_globals_in_checkpoint(path))
    stand_ins: list[Any] = [(_InertDict if name.lower().endswith("dict") else _Inert, name) for name in names]
    # An open file, because torch would choose another format by the path's suffix.
    with torch.serialization.safe_globals(stand_ins), path.open("rb") as file:
        return torch.load(file, map_location="cpu", weights_only=True)


def read_state_dict(path: Path) -> dict[str, Tensor]:
    """The weights of a bare state dict or a trainer's checkpoint, without any `module.` prefix."""
    try:
        content = _load(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except Exception as error:  # a damaged pickle can raise nearly anything
        # torch wraps the cause in advice to load the file unsafely.
        cause = str(error.__context__ or error).partition("\n")[0]
        raise InputError(f"{path}: not a torch checkpoint that can be opened safely ({cause})") from error
    if isinstance(content, dict):
        content = next((content[key] for key in _WEIGHTS_KEYS if key in content), content)
    if not (isinstance(content, dict) and content and all(isinstance(v, Tensor) for v in content.values())):
        raise InputError(f"{path}: holds no state dict, bare or under {', '.join(_WEIGHTS_KEYS)}")
    return {str(key).removeprefix("module."): tensor for key, tensor in content.items()}
