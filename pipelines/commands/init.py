"""Make a workspace: a git and DVC repository with a pipeline, settings and footage, and no code."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

from data.errors import InputError
from data.layouts import find_clips

_IGNORED = "/outputs/\n/.balldistill/\n/footage\n__pycache__/\n"


def _call(folder: Path, *command: str) -> None:
    # Commands of this environment come first, even if it has not been activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | {"DVC_NO_ANALYTICS": "1", "PATH": path},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise InputError(f"{folder}: `{' '.join(command)}` failed: {done.stderr.strip()}")


def _copy_footage(source: Path, target: Path) -> None:
    """A plain copy, without the source's permissions, which may not let the user add labels."""
    walk = os.walk(source, followlinks=True) if source.is_dir() else [(str(source.parent), [], [source.name])]
    for folder, _, names in walk:
        inside = target / Path(folder).relative_to(source if source.is_dir() else source.parent)
        inside.mkdir(parents=True, exist_ok=True)
        for name in names:
            shutil.copyfile(Path(folder, name), inside / name)


def _commit(folder: Path) -> None:
    """`dvc exp` needs a commit, and each MLflow run records one. The user's own files are left alone."""
    ours = (".dvc", ".dvcignore", ".gitignore", "dvc.yaml", "params.yaml", "footage.dvc")
    _call(folder, "git", "add", *(name for name in ours if (folder / name).exists()))
    known = (
        subprocess.run(["git", "var", "GIT_COMMITTER_IDENT"], cwd=folder, capture_output=True).returncode == 0
    )
    stand_in = [] if known else ["-c", "user.name=balldistill", "-c", "user.email=balldistill@localhost"]
    _call(
        folder,
        "git",
        *stand_in,
        "commit",
        "--quiet",
        "--no-gpg-sign",
        "--message",
        "Start a balldistill workspace",
    )


def run(folder: Path, footage: Path | None, preset: str | None) -> None:
    preset, target = preset or ("cpu" if footage else "demo"), folder / "footage"
    in_place = footage is not None and footage.resolve() == target.resolve()
    for name in ("params.yaml", "dvc.yaml", *(["footage"] if footage and not in_place else [])):
        if (folder / name).exists():
            raise InputError(f"{folder / name}: exists already, and init overwrites nothing")
    labelled = True
    if footage:
        labelled = any(found.labels for found in find_clips(footage))
        if not in_place and footage.resolve() in target.resolve().parents:
            raise InputError(f"{folder}: a workspace cannot lie inside its footage folder, {footage}")
    presets = files("pipelines") / "presets"
    params = (presets / f"{preset}.yaml").read_text()
    if footage and preset == "demo":
        start, stop = params.index("footage:"), params.index("size:")
        params = f"{params[:start]}footage:\n  path: footage\nsimulate: null\n{params[stop:]}"
    if not labelled:
        params = re.sub(r"  baseline:\n(    .*\n)+", "", params)

    folder.mkdir(parents=True, exist_ok=True)
    is_new = not (folder / ".git").exists()
    _call(folder, "git", "init", "--quiet")
    if not (folder / ".dvc").exists():
        _call(folder, "dvc", "init", "--quiet")
    for option in ("core.analytics", "core.check_update"):
        _call(folder, "dvc", "config", option, "false")
    with (folder / ".gitignore").open("a") as ignored:
        ignored.write(f"\n{_IGNORED}")
    if footage:
        if not in_place:
            _copy_footage(footage, target)
        _call(folder, "dvc", "add", "--quiet", "footage")
    (folder / "dvc.yaml").write_text((presets / "pipeline.yaml").read_text())
    (folder / "params.yaml").write_text(params)
    if is_new:
        _commit(folder)
    todo = "" if footage or preset == "demo" else f"put your videos in {target}, then "
    move = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    print(f"Made a `{preset}` workspace. Next: {todo}{move}dvc repro")
