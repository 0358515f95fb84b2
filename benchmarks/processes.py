"""Time a command, and watch the memory of everything that it starts."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil


def _memory_bytes(process: psutil.Process) -> int:
    """Proportional set sizes, so that shared pages count once. Mapped frames count too."""
    total = 0
    with suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += member.memory_full_info().pss
    return total


def measured(*command: object, every: float = 1.0, **options: Any) -> tuple[float, int]:
    """Seconds, and the most bytes in use at any look. A command that fails ends the benchmark."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), env=os.environ | {"PATH": path}, **options)
    while True:
        with suppress(psutil.TimeoutExpired):
            if process.wait(every):
                sys.exit(f"failed: {command}")
            return time.perf_counter() - began, peak
        peak = max(peak, _memory_bytes(process))
