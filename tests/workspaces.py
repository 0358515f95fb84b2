"""A real workspace of dot videos, driven through its commands."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import yaml

from data.formats import write_labels
from tests.dots import SIZE, STUDENT, dot_clip

SHORT = {"steps": 120, "epochs": 3, "batch": 16, "crop": 32, "learning_rate": 0.01, "survey_frames": 5}
V3 = {
    "arch": "tracknet_v3",
    "network": {"width": 8, "stem_stride": 2, "frames": 3},
    "recipe": {"target": "gaussian", "loss": "softmax", "mixup": 0},
    "train": SHORT,
}


class Run:
    def __init__(self, folder, environment=()):
        self.folder, self.outputs = folder, folder / "outputs"
        folder.mkdir(exist_ok=True)
        # MLflow's client leaves its last address in the environment of the process that used it.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
        self.environment = inherited | dict(environment)

    def call(self, *command, ok=True):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=self.environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert (done.returncode == 0) == ok, done.stdout
        self.printed = done.stdout
        return done.stdout

    def repro(self, *targets, ok=True):
        """The stages that ran, other than `check`."""
        return set(re.findall(r"Running stage '(.*)'", self.call("dvc", "repro", *targets, ok=ok))) - {
            "check"
        }

    @contextmanager
    def params(self):
        params = yaml.safe_load((self.folder / "params.yaml").read_text())
        yield params
        (self.folder / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))

    def add_clip(self, name, seed, labelled, frames=60):
        clip, truth = dot_clip(
            self.folder / "footage" / f"{name}.mp4", (192, 108), frames, seed, range(frames)[40:52]
        )
        if labelled:
            write_labels(truth, Path(clip.video).with_suffix(".csv"))
        truth.origin[truth.known] = "model"
        write_labels(truth, self.folder / "other_tool" / f"{name}.csv")

    def start(self, scout, clips=(("a/1", True), ("b/1", False), ("v/1", True), ("t/1", True))):
        """With a trained scout for a teacher, and one small student."""
        for seed, (name, labelled) in enumerate(clips):
            self.add_clip(name, seed, labelled)
        (self.folder / "footage" / "splits.yaml").write_text("train: [a, b]\nval: [v]\ntest: [t]\n")
        self.call("balldistill", "init", ".", "--footage", "footage")
        with self.params() as params:
            params["size"], params["tolerance"] = list(SIZE), {"pixels": 2, "space": list(SIZE)}
            params["teachers"] = {"scout": {"weights": str(scout), "train": {"steps": 0}}}
            params["students"] = {"fast": {"network": STUDENT, "train": SHORT}}
            params.pop("rounds", None)
        return self
