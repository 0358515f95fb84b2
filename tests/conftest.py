"""Every test runs under the network guard, and so does every process that it starts."""

import os
import runpy
import sys
import tempfile
from pathlib import Path

import pytest

_GUARD = Path(__file__).parent / "guard"
_LOG = Path(tempfile.mkdtemp()) / "network.log"

os.environ["NETWORK_GUARD_LOG"] = str(_LOG)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_GUARD), os.environ.get("PYTHONPATH")]))
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
for _name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
    os.environ.pop(_name, None)
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
runpy.run_path(str(_GUARD / "sitecustomize.py"))


@pytest.fixture(scope="session", autouse=True)
def network_log():
    yield _LOG
    assert [line for line in _LOG.read_text().splitlines() if line.startswith("blocked")] == []


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A student and a teacher, trained on a dot that flies through videos of three sizes."""
    from tests.dots import train_on_dots

    return train_on_dots(tmp_path_factory.mktemp("dots"))


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    from tests.servers import s3_server

    with s3_server(tmp_path_factory.mktemp("s3")) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        yield server
