"""The GPU path, with torch and numpy alone: teachers and students against plain eager execution."""

import argparse

import numpy as np
import torch

from benchmarks import teachers
from students.network import STUDENT_RECIPE, Student
from students.step import Step
from students.torch_tracker import TorchTracker

STUDENTS = {
    "fast": ((512, 288), {"width": 16, "search_depth": 0, "crops": 4}),
    "accurate": ((768, 432), {"width": 64, "depth": 2, "search_width": 32, "search_depth": 1, "crops": 6}),
}
"""Those of the `cpu` preset, whose file would need a YAML reader."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("networks", nargs="*", help="as for benchmarks.teachers")
    arguments = parser.parse_args()
    teachers.main(["--device", arguments.device, *arguments.networks])
    print("\n| student | eager ms | CUDA graph ms | ratio | largest difference |\n|---|--:|--:|--:|--:|")
    for name, (size, options) in STUDENTS.items():
        frames = np.random.default_rng(0).integers(0, 256, (16, *size[::-1]), np.uint8)
        step, costs, answers = Step(Student(**options), STUDENT_RECIPE, size), [], []
        for graphed in (False, True):
            tracker = TorchTracker(step, 0.0, torch.device(arguments.device), graphed)
            answers.append(np.array([tracker.step(frame).copy() for frame in frames]))
            costs.append(
                teachers.seconds_a_window(lambda n, t=tracker, f=frames[0]: [t.step(f) for _ in range(n)], 1)
            )
        ratio, difference = costs[0] / costs[1], np.abs(answers[0] - answers[1]).max()
        print(f"| {name} | {costs[0] * 1000:.2f} | {costs[1] * 1000:.2f} | {ratio:.1f}x | {difference:.1e} |")


if __name__ == "__main__":
    main()
