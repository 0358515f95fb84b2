"""Simulated clips, and whole folders of them laid out like a user's footage."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import yaml
from tqdm import tqdm

from data.errors import InputError
from data.files import atomic
from data.geometry import Size
from data.simulator.play import Play
from data.simulator.render import film, label
from data.simulator.venue import build_venue
from data.track import Track
from data.video import write_video


@dataclass(frozen=True)
class Simulation:
    seed: int = 0
    """The same seed gives the same venues and rallies."""
    train_matches: int = 4
    """Matches to train on. Every match has a venue of its own."""
    val_matches: int = 1
    """Matches to choose thresholds on, with every clip labelled."""
    test_matches: int = 1
    """Matches to report scores on, with every clip labelled."""
    clips_per_match: int = 2
    """Clips of different rallies in each venue."""
    frames: int = 150
    """The length of each clip."""
    labelled_train_clips: int = 4
    """Training clips that get labels, spread evenly over the matches."""
    size: Size = (512, 288)
    """Width and height in pixels, both even."""
    fps: float = 60.0
    """Frames a second."""
    idle_share: float = 0.1
    """The share of time between rallies, when no ball is in play."""
    clutter: bool = False
    """Add spare balls on the floor and a second table with its own rally, neither labelled."""

    def __post_init__(self) -> None:
        _check_clip(self.frames, self.size, self.fps, self.idle_share)
        _check_at_least(1, train_matches=self.train_matches, clips_per_match=self.clips_per_match)
        _check_at_least(0, seed=self.seed, val_matches=self.val_matches, test_matches=self.test_matches)
        clips = self.train_matches * self.clips_per_match
        if not 0 <= self.labelled_train_clips <= clips:
            raise InputError(
                f"labelled_train_clips={self.labelled_train_clips} must be from 0 to {clips}, all there are"
            )
        if any(side % 2 for side in self.size):
            raise InputError(f"size={self.size} must have even sides to be written as H.264")


def _check_at_least(least: int, **settings: int) -> None:
    for name, value in settings.items():
        if value < least:
            raise InputError(f"{name}={value} must be at least {least}")


def _check_clip(frames: int, size: Size, fps: float, idle_share: float) -> None:
    _check_at_least(1, frames=frames, size=min(size))
    if not 0 < fps < math.inf:
        raise InputError(f"fps={fps} must be positive and finite")
    if not 0 <= idle_share < 1:
        raise InputError(f"idle_share={idle_share} must be at least 0 and less than 1")


def simulate_clip(
    venue: int,
    rally: int,
    frames: int,
    size: Size = (512, 288),
    fps: float = 60.0,
    idle_share: float = 0.1,
    clutter: bool = False,
) -> tuple[Iterator[np.ndarray], Track]:
    """RGB frames, made as they are read, and their exact labels. `venue` and `rally` are seeds."""
    _check_clip(frames, size, fps, idle_share)
    _check_at_least(0, venue=venue, rally=rally)
    hall = build_venue(venue, size, clutter)
    hall = replace(hall, exposure_s=min(hall.exposure_s, 1 / fps))
    sensor, *rngs = np.random.default_rng([venue, rally]).spawn(1 + len(hall.courts))
    plays = [
        Play(rng, frames / fps, idle_share, court.camera.sees)
        for court, rng in zip(hall.courts, reversed(rngs), strict=True)  # clutter leaves the main rally as is
    ]
    time = np.arange(frames) / fps
    return film(hall, plays, time, sensor), label(hall, plays[-1], time)


def write_footage(root: Path, settings: Simulation) -> None:
    """Write `<match>/<clip>.mp4`, a `.parquet` beside each labelled clip, and `splits.yaml`."""
    matches = {"train": settings.train_matches, "val": settings.val_matches, "test": settings.test_matches}
    clips = [
        (split, match, clip)
        for split, count in matches.items()
        for match in range(count)
        for clip in range(settings.clips_per_match)
    ]
    for split, match, clip in tqdm(clips, desc="Simulating", unit="clip"):
        # Seeded by split and match, so that adding training matches changes no test venue.
        venue = int(np.random.default_rng([settings.seed, list(matches).index(split), match]).integers(2**63))
        frames, track = simulate_clip(
            venue, clip, settings.frames, settings.size, settings.fps, settings.idle_share, settings.clutter
        )
        video = root / f"{split}_{match:02}" / f"clip_{clip:02}.mp4"
        video.parent.mkdir(parents=True, exist_ok=True)
        write_video(video, frames, settings.fps, crf=18)
        if split != "train" or clip * settings.train_matches + match < settings.labelled_train_clips:
            track.save(video.with_suffix(".parquet"))
        else:
            video.with_suffix(".parquet").unlink(missing_ok=True)
    with atomic(root / "splits.yaml") as scratch:
        splits = {split: [f"{split}_*"] for split, count in matches.items() if count}
        scratch.write_text(yaml.safe_dump(splits, default_flow_style=None, sort_keys=False))
