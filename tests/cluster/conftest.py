import pytest

from benchmarks.local_cluster import local_cluster
from tests.servers import mlflow_server


@pytest.fixture(scope="session")
def mlflow(tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("mlflow")) as server:
        yield server


@pytest.fixture
def cluster(s3, mlflow, request):
    """A head with no CPUs. Each test adds the nodes that it wants."""
    environment = s3.environment | mlflow.environment | {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2"}
    with local_cluster(environment, jobs=getattr(request, "param", "") == "jobs") as started:
        yield started
        assert started.listening_on() <= {"127.0.0.1", "::1"}
