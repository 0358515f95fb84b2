"""Video, labels, splits, sampling, scoring and the simulator."""

import os

# Every other package imports this one first, and these libraries read the switches as they load.
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
