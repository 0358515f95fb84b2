"""What a Ray job runs: `python -m pipelines.job_entry WORKSPACE [TARGET...]`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from pipelines.code import ROOT


def main(workspace: str, *targets: str) -> int:
    if not Path(workspace, "dvc.yaml").exists():
        sys.exit(f"error: {workspace}: the cluster sees no workspace there; put it on shared storage")
    with tempfile.TemporaryDirectory() as commands:
        # The stages must run the code that came with the job, whatever is installed here.
        launcher = Path(commands, "balldistill")
        launcher.write_text(
            f"#!{sys.executable}\nimport sys\nsys.path.insert(0, {str(ROOT)!r})\n"
            "from pipelines.cli import main\nsys.exit(main())\n"
        )
        launcher.chmod(0o700)
        path = os.pathsep.join([commands, str(Path(sys.executable).parent), os.environ["PATH"]])
        return subprocess.run(
            ["dvc", "repro", *targets], cwd=workspace, env=os.environ | {"PATH": path}
        ).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
