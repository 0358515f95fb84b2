"""Estimate the hours and storage of a run from a short pilot, before any of it is done."""

from dataclasses import replace

from data.catalogue import Clip
from data.layouts import find_clips
from data.shots import segments
from pipelines.cluster import Supply, connected
from pipelines.pilot import Rates, pilot
from pipelines.settings import Settings, open_workspace
from pipelines.stages import simulate
from pipelines.teaching import starting_point
from pipelines.training.course import Course, Job
from pipelines.training.material import as_scenery
from pipelines.workspace import Workspace
from students.network import Student

_SAMPLED_VIDEOS = 5
_CANDIDATE_BYTES, _TRACK_BYTES = 74, 56
"""A frame, in Parquet, as measured on broadcast badminton."""


def _sample(workspace: Workspace) -> tuple[Clip, float, float]:
    """One clip, and the frames and seconds of all, from the file sizes of a few."""
    footage = workspace.site.footage
    with footage.outline() as outline:
        names = [found.video.relative_to(outline).as_posix() for found in find_clips(outline)]
    listed, sizes = footage.root.files(), dict.fromkeys(names, 0)
    for name, (size, _) in listed.items():
        owner = name if name in sizes else name.rpartition("/")[0] or "."
        if owner in sizes:
            sizes[owner] += size
    chosen = sorted(names, key=sizes.__getitem__)[
        len(names) // (2 * _SAMPLED_VIDEOS) :: len(names) // _SAMPLED_VIDEOS + 1
    ]
    clips = [Clip("pilot", name, name, None, *footage.facts(name), "train") for name in chosen]
    scale = max(sum(sizes.values()), 1) / max(sum(sizes[name] for name in chosen), 1)
    return (
        clips[len(clips) // 2],
        scale * sum(c.frames for c in clips),
        scale * sum(c.frames / c.fps for c in clips),
    )


def _piloted(workspace: Workspace, settings: Settings, clip: Clip) -> tuple[Rates, int, str]:
    site, part = workspace.site, segments(clip.frames)[0]
    teachers = [
        starting_point(workspace, settings, name) for name, own in settings.teachers.items() if own.is_network
    ]
    jobs = [
        Job(t.card.name, t.network, {}, t.card.recipe, settings.teachers[t.card.name].train, t.card.size)
        for t in teachers
        if t.card.name in settings.trained_teachers
    ]
    for name, own in settings.students.items():
        jobs.append(
            Job(name, Student(**own.network), {}, own.full_recipe, own.train, own.size or settings.size)
        )
    (scenery,) = as_scenery([clip])
    scenery.weight[:], scenery.weight[part] = 0, 1
    courses = [Course.plan(replace(job, drawn_balls=True), [scenery], [], site) for job in jobs]
    with connected(workspace.compute):
        import ray

        supply = Supply.now()
        need = workspace.compute.labeller(supply)
        workers = supply.require(need)
        task = ray.remote(num_cpus=1, num_gpus=need.gpus)(pilot)
        video, label = site.shared_videos({clip})[clip], settings.label
        rates = ray.get(task.remote(video, part, teachers, label.cascade, label.exact, courses))
    return rates, workers, f"{need.gpus:g} GPU" if need.gpus else "one CPU"


def run() -> None:
    workspace, settings = open_workspace()
    if settings.simulate and not workspace.site.footage_root.exists():
        simulate.run(workspace, settings)
    clip, frames, seconds = _sample(workspace)
    rates, workers, worker = _piloted(workspace, settings, clip)
    labelled, rounds = (
        min(frames, settings.label.max_frames or frames),
        settings.rounds.count * bool(settings.retrained),
    )
    labelling = labelled * sum(rates.frame_seconds.values()) * (1 + rounds) / 3600
    retraining = (
        sum(rates.training_seconds[name] for name in settings.retrained) * settings.rounds.steps_share
    )
    training = (sum(rates.training_seconds.values()) + retraining * rounds) / 3600
    # Candidates lie in the storage, the outputs and DVC's cache; fused and mined tracks in the last two.
    stored = labelled * (3 * _CANDIDATE_BYTES * len(settings.teachers) * (1 + rounds) + 4 * _TRACK_BYTES)
    costs = ", ".join(f"{name} {1000 * cost:.1f}" for name, cost in rates.frame_seconds.items())
    print(
        f"Footage: about {frames:,.0f} frames, {seconds / 3600:,.2f} hours; {labelled:,.0f} get labelled.\n"
        f"Milliseconds a frame on {worker}: {costs}.\n"
        f"Labelling: {labelling:,.2f} worker-hours; {labelling / workers:,.2f} hours on {workers} workers.\n"
        f"Training: {training:,.2f} hours on one worker.\n"
        f"Storage: {stored / 1e9:,.2f} GB of labels, "
        f"and up to {workspace.compute.frame_cache_gb:g} GB of frames on each training machine."
    )
    others = [name for name, own in settings.teachers.items() if own.python]
    print(f"Not counted: {', '.join([*others, 'a few minutes for the follower of each student'])}.")
