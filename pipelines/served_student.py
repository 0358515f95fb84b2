"""How MLflow runs a student. This file is copied into each model, so it imports nothing of ours."""

import json
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd

COLUMNS = ("x", "y", "confidence", "half_length", "angle", "hidden")
_STATE_TYPES = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32}


class ServedStudent:
    def __init__(self, path: str) -> None:
        self._session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        self._card = json.loads(self._session.get_modelmeta().custom_metadata_map["balldistill.card"])

    def predict(self, frames_THWC: np.ndarray, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """One row for each of a clip's consecutive frames. Nothing is remembered between calls."""
        ports, rows = self._session.get_inputs(), []
        fresh = [np.zeros(port.shape, _STATE_TYPES[port.type]) for port in ports[1:]]
        # At several times the training frame rate, as many states take turns.
        states = [fresh] * max(round((params or {}).get("fps", 0) / max(self._card["fps"])), 1)
        for frame in frames_THWC:
            inputs = {port.name: value for port, value in zip(ports, (frame, *states.pop(0)), strict=True)}
            position, confidence, blur, hidden, *state = self._session.run(None, inputs)
            states.append(state)
            rows.append(np.concatenate([position, confidence, blur, hidden]))
        return pd.DataFrame(rows, columns=COLUMNS, dtype=np.float32)


def _load_pyfunc(path: str) -> ServedStudent:
    return ServedStudent(path)
