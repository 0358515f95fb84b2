"""Lay the stored reviews over the clips' own human labels."""

import logging
from dataclasses import replace
from pathlib import Path

from data.catalogue import Clip
from data.errors import InputError
from data.footage import Footage
from data.formats import explaining
from data.formats.builder import TrackBuilder, state_named
from data.geometry import Streak
from data.motion import to_centre
from data.review.store import Review, locate, review_files
from data.track import State, Track
from data.video import Video

log = logging.getLogger(__name__)


def with_reviews(
    labels: dict[str, Track], clips: list[Clip], footage: Footage, folder: Path
) -> dict[str, Track]:
    """`labels` is by clip id. The sides are settled by now, so a review moves no match."""
    reviewed = _on_training_clips([Review.load(path) for path in review_files(folder)], clips, footage)
    streaks = {labels[clip.id].streak for clip in clips if clip.id in labels and clip.split != "test"}
    streaks |= {label.streak for review, _ in reviewed for label in review.labels.values()}
    # The rule of `one_convention`, applied here because only the store knows a lone label's streak.
    streak: Streak = "centre" if "centre" in streaks else "leading"
    merged = dict(labels)
    for review, clip in reviewed:
        track = _as_track(review, footage.video(clip.video), streak)
        if (own := merged.get(clip.id)) is not None:
            own = to_centre(own) if streak == "centre" else own
            unsure = own.absent_includes_hidden or track.absent_includes_hidden
            track = replace(own.overlaid(track, track.state != State.UNKNOWN), absent_includes_hidden=unsure)
        if track.known.any():
            merged[clip.id] = track
    return merged


def _on_training_clips(
    reviews: list[Review], clips: list[Clip], footage: Footage
) -> list[tuple[Review, Clip]]:
    found, pairs = locate({review.source for review in reviews}, clips, footage), []
    for review in reviews:
        name, showing = review.source.clip, found[review.source]
        if not showing and any(clip.id == name for clip in clips):
            raise InputError(
                f"{review.path}: these reviews are of another video than {name} is now; "
                f"restore that video, or move this file out of {review.path.parent}"
            )
        # Frames chosen for being hard would bias a score.
        training = [(review, clip) for clip in showing if clip.split == "train"]
        if not training:
            log.warning("%s: not used, since %s is no longer in the training footage", review.path, name)
        pairs += training
    return pairs


def _as_track(review: Review, video: Video, streak: Streak) -> Track:
    builder = TrackBuilder(review.path, video)
    with explaining(review.path, builder.error):
        for frame, label in review.labels.items():
            builder.where = f"frame {frame}"
            builder.add(frame, state_named(label.state), label.xy)
            if label.streak != streak:
                builder.track.xy[frame] -= label.lead
    # One picture cannot tell a hidden ball from an absent one.
    builder.set_conventions(streak, bool((builder.track.state == State.ABSENT).any()))
    return builder.track
