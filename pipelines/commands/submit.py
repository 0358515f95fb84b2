"""Submit `dvc repro` as a Ray job. It ships our code, and runs in a workspace that the cluster sees."""

import os
import shlex
import shutil
import tempfile
import time
from pathlib import Path

from data.errors import InputError
from pipelines.cluster import QUIET, refuse_secrets
from pipelines.code import PACKAGES, ROOT

_POLL_SECONDS = 2


def run(workspace: Path, targets: list[str], address: str, no_wait: bool) -> None:
    try:
        refuse_secrets("--address", address)
    except ValueError as error:
        raise InputError(str(error)) from error
    os.environ.update(QUIET)
    # These would outrank the address given here.
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
        os.environ.pop(name, None)
    from ray.exceptions import AuthenticationError
    from ray.job_submission import JobStatus, JobSubmissionClient

    try:
        client = JobSubmissionClient(address)
        with tempfile.TemporaryDirectory() as code:
            for package in PACKAGES:
                shutil.copytree(ROOT / package, Path(code, package), ignore=_all_but_code)
            # Ray shows a job's environment to everyone who can list jobs, so none of ours is passed on.
            job = client.submit_job(
                entrypoint=shlex.join(
                    ["python", "-m", "pipelines.job_entry", str(workspace.absolute()), *targets]
                ),
                runtime_env={"working_dir": code},
            )
    except (RuntimeError, ValueError, AuthenticationError) as error:
        raise InputError(f"{address}: {error}") from error
    print(
        f"Submitted {job}. It goes on if you leave; `ray job stop {job} --address {address}` stops it.",
        flush=True,
    )
    shown, ended = 0, no_wait
    while not ended:
        time.sleep(_POLL_SECONDS)
        ended, text = (status := client.get_job_status(job)).is_terminal(), client.get_job_logs(job)
        print(text[shown:], end="", flush=True)
        shown = len(text)
        if ended and status != JobStatus.SUCCEEDED:
            raise InputError(f"job {job} {status.value.lower()}")


def _all_but_code(folder: str, names: list[str]) -> list[str]:
    """A checkout's `data` folder may have gained footage."""
    paths = (Path(folder, name) for name in names)
    return [p.name for p in paths if not (p.suffix in (".py", ".html") or (p / "__init__.py").exists())]
