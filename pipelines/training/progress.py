"""Pass the workers' figures on to a progress bar and to MLflow, which only the driver talks to."""

import json
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from pipelines.tracking import Run

PROGRESS = "progress.jsonl"
"""The first worker adds a line after each epoch."""


@contextmanager
def reporting(name: str, steps: int, progress: Path, run: Run) -> Iterator[None]:
    """Lines from an earlier attempt are passed on too, unless the run has them."""
    done = threading.Event()
    logged = {point.step for point in run.client.get_metric_history(run.id, "train_loss")}

    def follow() -> None:
        with progress.open() as lines, tqdm(desc=name, total=steps, unit="step", delay=1) as bar:
            finished, pending = False, ""
            while not finished:
                finished = done.wait(0.5)
                *complete, pending = (pending + lines.read()).split("\n")
                for figures in map(json.loads, complete):
                    if (step := figures.pop("step")) not in logged:
                        run.log_metrics(figures, step)
                    bar.set_postfix(loss=figures["train_loss"], refresh=False)
                    bar.update(step - bar.n)

    progress.touch()
    with ThreadPoolExecutor(1) as pool:
        follower = pool.submit(follow)
        try:
            yield
        finally:
            done.set()
        follower.result()
