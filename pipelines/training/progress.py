"""Pass the workers' figures on to a progress bar and to MLflow, which only the driver talks to."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from tqdm import tqdm

from pipelines.tracking import Run
from pipelines.training.course import Course

_POLL_SECONDS = 2


@contextmanager
def reporting(courses: list[tuple[Course, Run]]) -> Iterator[None]:
    """Figures from an earlier attempt are passed on too, unless the run has them."""
    from mlflow.exceptions import MlflowException

    done = threading.Event()
    logged = {
        run.id: max((point.step for point in run.client.get_metric_history(run.id, "train_loss")), default=0)
        for _, run in courses
    }
    name = courses[0][0].job.name if len(courses) == 1 else f"{len(courses)} students"
    bar = tqdm(desc=name, total=sum(course.job.schedule.steps for course, _ in courses), unit="step", delay=1)

    def catch_up() -> None:
        for course, run in courses:
            for figures in course.figures(logged[run.id]):
                step = int(figures.pop("step"))
                run.log_metrics(figures, step)
                logged[run.id] = step
                bar.set_postfix(loss=figures["train_loss"], refresh=False)
        if steps := sum(logged.values()) - bar.n:
            bar.update(steps)

    def follow() -> None:
        while not done.wait(_POLL_SECONDS):
            # A server that is away must not stop the training. The last call, below, does raise.
            with suppress(OSError, MlflowException):
                catch_up()

    with bar:
        with ThreadPoolExecutor(1) as pool:
            follower = pool.submit(follow)
            try:
                yield
            finally:
                done.set()
        follower.result()
        catch_up()
