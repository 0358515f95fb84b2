import sys
import types
from unittest import mock

import numpy as np
import pytest
import torch

from teachers.networks import NETWORKS


class EasyDict(dict):
    __module__ = "easydict"

    def __init__(self, **entries):
        super().__init__(entries)
        vars(self).update(entries)


class HistoryBuffer:
    __module__ = "mmengine.logging.history_buffer"

    def __init__(self):
        self.history, self.statistics = np.arange(3.0), {"mean": HistoryBuffer.mean}

    def mean(self): ...

    mean.__module__ = __module__


def _as_its_trainer_saves(arch, state):
    if arch == "tracknet_v1":
        return state
    if arch in ("tracknet_v3", "inpaintnet"):
        return {
            "model": state,
            "param_dict": {"seq_len": 8, "bg_mode": "concat"},
            "max_val_acc": np.float64(0.9),
        }
    if arch == "racketvision":
        hub = {"log_scalars": {"loss": HistoryBuffer()}}
        return {"state_dict": {f"module.{key}": value for key, value in state.items()}, "message_hub": hub}
    if arch == "totnet":
        return {
            "state_dict": state,
            "configs": EasyDict(device=torch.device("cpu"), paths=EasyDict(logs=".")),
        }
    return {"model_state_dict": state, "epoch": 30}


@pytest.fixture
def write_checkpoint(tmp_path):
    """Writes a state dict in the public layout of `arch`. Its foreign classes exist only meanwhile."""

    def write(arch, state, name=None, **save_options):
        names = ("easydict", "mmengine", "mmengine.logging", HistoryBuffer.__module__)
        foreign = types.SimpleNamespace(EasyDict=EasyDict, HistoryBuffer=HistoryBuffer, __spec__=None)
        path = tmp_path / (name or f"{arch}.pth")
        with mock.patch.dict(sys.modules, dict.fromkeys(names, foreign)):
            torch.save(_as_its_trainer_saves(arch, state), path, **save_options)
        return path

    return write


@pytest.fixture(params=[1, 2], ids=["published", "strided"])
def stride(request):
    return request.param


@pytest.fixture
def small_options():
    def options(arch, stride):
        torch.manual_seed(0)
        view = {"view": [64, 64] if stride == 1 else [16, 16]} if arch == "ttnet" else {}
        return {"width": 4, "stem_stride": stride, **view}

    return options


@pytest.fixture
def small(small_options):
    return lambda arch, stride: NETWORKS[arch].build(**small_options(arch, stride))
