"""Real S3 and MLflow servers on loopback, each behind a relay that can be switched off."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import psutil
from pyarrow import fs

from benchmarks.local_cluster import free_port, kill_tree, wait_for

SECRET = "s3cr3t-that-must-not-leak"


class Relay:
    def __init__(self, target):
        self._target, self._listener = target, socket.create_server(("127.0.0.1", 0))
        self.port, self._open, self.away = self._listener.getsockname()[1], set(), False
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            near = self._listener.accept()[0]
            with suppress(OSError):
                if not self.away:
                    far = socket.create_connection(("127.0.0.1", self._target))
                    for ends in ((near, far), (far, near)):
                        ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                        threading.Thread(target=self._pump, args=ends, daemon=True).start()
                    continue
            near.close()

    def _pump(self, source, sink):
        with source, suppress(OSError):
            while (chunk := source.recv(1 << 16)) and not self.away:
                sink.sendall(chunk)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def _server(folder, *arguments, **environment):
    port = free_port()
    command = [sys.executable, "-m", *arguments, "--host", "127.0.0.1", "--port", str(port)]
    process = psutil.Popen(
        command,
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        wait_for(lambda: _listens(port))
        yield port, Relay(port)
    finally:
        kill_tree(process)


@contextmanager
def s3_server(folder):
    with _server(folder, "moto.server") as (port, relay):
        environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{relay.port}",
            "AWS_ACCESS_KEY_ID": "tests",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        files = fs.S3FileSystem(
            access_key="tests",
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=f"http://127.0.0.1:{port}",
            allow_bucket_creation=True,
        )
        files.create_dir("bucket")

        def listing(prefix):
            found = files.get_file_info(fs.FileSelector(f"bucket/{prefix}", True, True))
            return {entry.path: entry.mtime_ns for entry in found if entry.is_file}

        def upload(folder, prefix):
            for file in filter(lambda path: path.is_file(), folder.rglob("*")):
                with files.open_output_stream(f"bucket/{prefix}/{file.relative_to(folder)}") as target:
                    target.write(file.read_bytes())

        yield SimpleNamespace(
            environment=environment, relay=relay, files=files, listing=listing, upload=upload
        )


@contextmanager
def mlflow_server(folder):
    from pipelines.commands.ui import QUIET_SERVER

    arguments = "mlflow", "server", "--backend-store-uri", f"sqlite:///{folder}/mlflow.db", "--workers", "1"
    with _server(folder, *arguments, **QUIET_SERVER) as (port, relay):
        environment = {"MLFLOW_TRACKING_URI": f"http://user:{SECRET}@127.0.0.1:{relay.port}"}
        yield SimpleNamespace(
            environment=environment, relay=relay, uri=f"http://127.0.0.1:{port}", folder=folder
        )
