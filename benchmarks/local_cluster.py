"""A Ray head and worker nodes as separate processes of this machine, which talk only on loopback."""

import json
import os
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from pipelines.cluster import LOCAL, QUIET

_STORE_BYTES = 600_000_000
# `ray start` moves a worker node off loopback. This is how Ray's own `cluster_utils` starts one.
_NODE = """
import json, signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
given = json.loads(sys.argv[1])
node = Node(RayParams(node_ip_address="127.0.0.1", min_worker_port=0, max_worker_port=0, **given))
print("Ray runtime started")
signal.pause()
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition: Callable[[], object], seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {condition}")
        time.sleep(0.1)


def kill_tree(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        for member in (*process.children(recursive=True), process):
            with suppress(psutil.NoSuchProcess):
                member.kill()


class LocalCluster:
    def __init__(self, home: Path, environment: dict[str, str], jobs: bool) -> None:
        # Unless it finds this file, a Ray head asks the cloud providers' metadata addresses who it is.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        (home / "token").write_text(os.urandom(32).hex())
        port, dashboard = free_port(), free_port()
        self.home, self.nodes, self.dashboard = home, [], f"http://127.0.0.1:{dashboard}"
        self.environment = {
            **environment,
            **QUIET,
            **LOCAL,
            "RAY_ADDRESS": f"127.0.0.1:{port}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": str(home / "token"),
        }
        """What a driver needs to join."""
        command = [str(Path(sys.executable).with_name("ray")), "start", "--head", "--block", "--num-cpus=0"]
        command += [f"--port={port}", f"--temp-dir={home}", f"--object-store-memory={_STORE_BYTES}"]
        command += ["--disable-usage-stats", f"--dashboard-agent-listen-port={free_port()}"]
        command += [f"--include-dashboard={jobs}", f"--dashboard-port={dashboard}", "--min-worker-port=0"]
        self.head = self._start([*command, "--max-worker-port=0", f"--ray-client-server-port={free_port()}"])

    def _start(self, command: list[str], core: int | None = None) -> psutil.Popen:
        log = self.home / f"node-{time.monotonic_ns()}.log"
        environment = os.environ | self.environment | {"HOME": str(self.home), "PYTHONUNBUFFERED": "1"}
        del environment["RAY_ADDRESS"]
        with log.open("w") as output:
            node = psutil.Popen(command, env=environment, cwd=self.home, stdout=output, stderr=output)
        if core is not None:
            node.cpu_affinity([core])
        wait_for(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
        if node.poll() is not None:
            raise RuntimeError(log.read_text())
        return node

    def add_node(self, cpus: int = 1, gpus: int = 0, core: int | None = None) -> None:
        """Its GPUs are logical: Ray schedules by them, and the work runs on the processor."""
        options = {"gcs_address": self.environment["RAY_ADDRESS"], "num_cpus": cpus, "num_gpus": gpus}
        options |= {"object_store_memory": _STORE_BYTES, "dashboard_agent_listen_port": free_port()}
        self.nodes.append(self._start([sys.executable, "-c", _NODE, json.dumps(options)], core))

    def listening_on(self) -> set[str]:
        hosts = set()
        for process in (
            member for node in (self.head, *self.nodes) for member in node.children(recursive=True)
        ):
            with suppress(psutil.Error):
                hosts |= {c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN}
        return {host.removeprefix("::ffff:") for host in hosts}

    def kill_node(self, node: psutil.Popen) -> None:
        self.nodes.remove(node)
        kill_tree(node)


@contextmanager
def local_cluster(environment: dict[str, str] | None = None, jobs: bool = False) -> Iterator[LocalCluster]:
    # Ray's sockets live under it, and a socket's path has at most 107 bytes.
    with tempfile.TemporaryDirectory("", "bd", "/tmp", ignore_cleanup_errors=True) as home:
        cluster = LocalCluster(Path(home), environment or {}, jobs)
        try:
            yield cluster
        finally:
            for node in (*cluster.nodes, cluster.head):
                kill_tree(node)
