"""Set up a process that runs networks."""

import os

import cv2
import torch

from pipelines.cluster import USER_HOME
from teachers.fast.memory import reuse_freed_memory


def prepare_worker(threads: int | None = None) -> torch.device:
    """Returns its device. Ray shows each worker only the GPU that it was given."""
    if home := os.environ.get(USER_HOME):
        os.environ["HOME"] = home
    if threads:
        torch.set_num_threads(threads)
    # OpenCV only gets small crops here, for which its thread pool costs more than it saves.
    cv2.setNumThreads(0)
    torch.set_flush_denormal(True)
    reuse_freed_memory()
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
