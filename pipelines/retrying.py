"""Go on after a worker, a node or a server is lost, but not without end."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from data.errors import InputError

log = logging.getLogger(__name__)
_PAUSES_SECONDS = (2, 10)


def cause_of(error: BaseException) -> BaseException:
    """The error as it was raised in a worker, without the layers that Ray puts around it."""
    failures = getattr(error, "worker_failures", {}).values()
    # When one worker fails, the others only report that it has gone.
    inner = min(failures, key=lambda failure: isinstance(failure, RuntimeError), default=None)
    for name in ("cause", "controller_failure", "_base_exc"):
        inner = inner or getattr(error, name, None)
    if inner is None and type(error).__module__.startswith("ray."):
        inner = error.__cause__
    return cause_of(inner) if isinstance(inner, BaseException) else error


def persistently(work: str, attempt: Callable[[], None], progress: Callable[[], int]) -> None:
    """Each attempt must keep what it finishes. Those that get further than the last are not counted."""
    pauses, reached = list(_PAUSES_SECONDS), progress()
    while True:
        try:
            return attempt()
        except Exception as error:  # a worker may raise anything
            if isinstance(cause := cause_of(error), InputError):
                raise InputError(str(cause)) from error
            reason = f"{type(cause).__name__}: {str(cause).strip().partition(chr(10))[0]}"
            with suppress(OSError):
                if (now := progress()) > reached:
                    pauses, reached = list(_PAUSES_SECONDS), now
            if not pauses:
                raise InputError(
                    f"{work} failed: {reason}\nWhat is finished is kept for the next run."
                ) from error
            log.warning("%s goes on in %d s, after: %s", work, pauses[0], reason)
            time.sleep(pauses.pop(0))
