"""One run on a cluster with S3 and an MLflow server, broken again and again."""

import random
import subprocess
import time
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest

from benchmarks.local_cluster import kill_tree, wait_for
from data.track import Track
from tests.servers import SECRET
from tests.workspaces import SHORT, V3, Run

FAULTS = {
    "ingest": ["driver", "s3", "disk"],
    "teach@v3": ["actor", "node", "driver", "s3", "mlflow"],
    "label": ["actor", "node", "driver", "s3", "disk"],
    "fuse": ["driver"],
    "mine": ["driver", "disk"],
    "distill@fast": ["actor", "node", "driver", "s3", "mlflow"],
    "export@fast": ["driver"],
    "evaluate": ["driver", "mlflow"],
}
ON_WORKERS = ("teach@v3", "label", "distill@fast")
OUTAGE_SECONDS = 12


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=600m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("filling a disk needs the right to mount a small one")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def workspace(folder, cluster, trained):
    run = Run(folder, cluster.environment).start(trained.files.teacher, [("a/1", True)])
    with run.params() as params:
        long = SHORT | {"steps": 480, "epochs": 40}
        params["footage"]["path"] = "s3://bucket/faults/footage"
        params["compute"] = {
            "storage": f"s3://bucket/faults/{folder.name}",
            "scratch": str(folder / "scratch"),
        }
        params["teachers"]["v3"] = V3 | {"train": long}
        params["students"]["fast"]["train"] = long
    return run


class Saboteur:
    def __init__(self, run, cluster, s3, mlflow, disk):
        self.run, self.cluster, self.s3, self.mlflow, self.disk = run, cluster, s3, mlflow, disk
        self.rng, self.log, self.process, self.seen, self.struck = random.Random(0), None, None, {}, []

    def begin(self, stage):
        self.log = self.disk.parent / f"{stage}-{time.monotonic_ns()}.log"
        with self.log.open("w") as output:
            command, run = ["dvc", "repro", "--single-item", stage], self.run
            self.process = psutil.Popen(
                command, cwd=run.folder, env=run.environment, stdout=output, stderr=output
            )

    def work_done(self):
        """Labelled segments and trained epochs. A segment is never written a second time."""
        time.sleep(0.2)
        files = self.s3.listing("faults/broken")
        for path, written in files.items():
            assert not path.endswith(".candidates") or self.seen.setdefault(path, written) == written, path
        return len(self.seen) + sum("/figures/" in path for path in files)

    def stage_process(self):
        with suppress(psutil.Error):
            return next((p for p in self.process.children(recursive=True) if "stage" in p.cmdline()), None)

    def await_moment(self, stage, fault):
        target = self.work_done() + self.rng.randint(1, 3)
        if stage in ON_WORKERS:
            wait_for(lambda: self.work_done() >= target or self.process.poll() is not None)
        elif fault == "driver":
            wait_for(lambda: next((self.run.outputs / _WRITES[stage]).rglob("*.*"), None) or self.late(stage))
        else:
            wait_for(self.stage_process)
        assert self.process.poll() is None, f"{stage} ended before its fault\n{self.log.read_text()}"

    def late(self, stage):
        """`export` writes only as it ends."""
        process = self.stage_process()
        return stage == "export@fast" and process and sum(process.cpu_times()[:2]) > 5

    def working_actor(self):
        found = []
        for node in self.cluster.nodes:
            for process in node.children(recursive=True):
                with suppress(psutil.Error):
                    if any(name in process.cmdline()[0] for name in ("RayTrainWorker", "MapWorker")):
                        found.append((node, process))
        return self.rng.choice(found)

    @contextmanager
    def away(self, server):
        server.relay.away = True
        yield
        server.relay.away = False

    @contextmanager
    def disk_full(self):
        with suppress(OSError), (ballast := self.disk / "ballast").open("wb", 0) as file:
            while True:
                file.write(bytes(1 << 20))
        yield
        ballast.unlink()

    def strike(self, stage, fault):
        if fault == "driver":
            kill_tree(self.process)
            self.process.wait()
        elif fault == "actor":
            self.working_actor()[1].kill()
        elif fault == "node":
            self.cluster.kill_node(self.working_actor()[0])
            self.cluster.add_node()
        else:
            with (
                self.disk_full() if fault == "disk" else self.away(getattr(self, fault)),
                suppress(psutil.TimeoutExpired),
            ):
                self.process.wait(OUTAGE_SECONDS * (1 if stage in ON_WORKERS else 5))
        self.struck.append((stage, fault))

    def await_outcome(self, or_more_work):
        before = self.work_done()
        wait_for(
            lambda: self.process.poll() is not None or (or_more_work and self.work_done() > before + 2), 300
        )

    def failed_clearly(self, fault):
        printed = self.log.read_text()
        assert SECRET not in printed
        assert fault not in ("actor", "node"), f"it should have gone on by itself\n{printed}"
        assert fault == "driver" or ("error: " in printed.lower() and "Traceback" not in printed), printed

    def go_through(self, stage):
        # Training may end during an outage of MLflow, so that comes last.
        faults = sorted(self.rng.sample(FAULTS[stage], len(FAULTS[stage])), key="mlflow".__eq__)
        self.begin(stage)
        for fault in faults:
            self.await_moment(stage, fault)
            self.strike(stage, fault)
            self.await_outcome(stage in ON_WORKERS and fault != faults[-1])
            print(stage, fault, "went on" if not self.process.poll() else "was run again")
            if self.process.poll():
                self.failed_clearly(fault)
                self.begin(stage)
        assert self.process.wait() == 0, self.log.read_text()
        self.work_done()


_WRITES = {
    "ingest": "../.balldistill/videos",
    "fuse": "fused",
    "mine": "mined",
    "export@fast": "students",
    "evaluate": "predictions",
}


def test_every_fault_is_survived_or_fails_clearly_and_nothing_is_lost(
    cluster, s3, mlflow, trained, small_disk, request
):
    from mlflow import MlflowClient

    source = Run(small_disk.parent / "source")
    for seed, name in enumerate(["a/1", "v/1", "t/1", *(f"b/{number}" for number in range(40))]):
        source.add_clip(name, seed, labelled=name[0] != "b")
    (source.folder / "footage/splits.yaml").write_text("train: [a, b]\nval: [v]\ntest: [t]\n")
    s3.upload(source.folder / "footage", "faults/footage")
    cluster.add_node(), cluster.add_node()

    broken = workspace(small_disk / "broken", cluster, trained)
    saboteur = Saboteur(broken, cluster, s3, mlflow, small_disk)
    request.addfinalizer(lambda: saboteur.process and kill_tree(saboteur.process))
    broken.repro("check")
    for stage in FAULTS:
        saboteur.go_through(stage)
        if stage == "ingest":
            broken.repro("--single-item", "simulate", "teach@scout")
    assert len(saboteur.struck) >= 20 and broken.repro() == set()

    client = MlflowClient(mlflow.uri)
    runs = client.search_runs([client.get_experiment_by_name("balldistill").experiment_id])
    for name in ("v3", "fast"):
        (run,) = (
            run for run in runs if run.data.tags["model"] == name and run.data.params["train.steps"] == "480"
        )
        assert [point.step for point in client.get_metric_history(run.info.run_id, "train_loss")] == list(
            range(12, 481, 12)
        )

    calm = workspace(small_disk.parent / "calm", cluster, trained)
    calm.repro("fuse")
    files = sorted((calm.outputs / "fused").rglob("*.parquet"))
    assert len(files) == 43
    for file in files:
        expected, got = Track.load(file), Track.load(broken.outputs / file.relative_to(calm.outputs))
        assert expected.has_ball.mean() > 0.7
        np.testing.assert_equal(vars(got), vars(expected))
