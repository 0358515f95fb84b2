"""What a track's own motion says: velocity, blur, stillness, flights and rallies."""

from dataclasses import replace

import numpy as np

from data.geometry import reference_scale, streak_vector
from data.track import State, Track

_BLURRED_HALF_LENGTH = 2.0
_STILL_SPEED = 0.5
_JUMP = 20.0
_FLIGHT_FRAMES, _FLIGHT_SPAN, _FASTEST = 6, 25.0, 45.0
_PAUSE_SECONDS = 1.5
_BORDER = 0.03
_ASSUMED_SHUTTER = 0.25
"""The share of a frame's time that the shutter is open, where no streak has been measured."""


def velocity(track: Track) -> np.ndarray:
    """Pixels a frame, from the neighbours on both sides or the one that there is; else NaN."""
    steps = np.pad(np.diff(track.xy, axis=0), ((1, 1), (0, 0)), constant_values=np.nan)
    before, after = steps[:-1], steps[1:]
    return np.where(np.isnan(before), after, np.where(np.isnan(after), before, (before + after) / 2))


def half_streak(track: Track) -> np.ndarray:
    """From the streak's centre to its leading end: as labelled, or else estimated from the motion."""
    motion = np.nan_to_num(velocity(track))
    measured = streak_vector(track.half_length, track.angle)
    measured *= np.where((measured * motion).sum(1, keepdims=True) < 0, -1, 1)
    return np.where(np.isnan(measured), motion * _ASSUMED_SHUTTER / 2, measured)


def to_centre(track: Track, measured: Track | None = None) -> Track:
    """Move leading-end labels to the streak's centre. `measured` may lend its streak lengths."""
    if track.streak == "centre":
        return track
    guide = track
    if measured is not None:
        guide = track.overlaid(replace(measured, xy=track.xy), np.isnan(track.half_length))
    return replace(track[:], xy=track.xy - half_streak(guide), streak="centre")


def comparable(a: Track, b: Track) -> tuple[Track, Track]:
    """Two tracks of one clip, on the same point of the streak."""
    return (a, b) if a.streak == b.streak else (to_centre(a, b), to_centre(b, a))


def one_convention(tracks: list[Track]) -> list[Track]:
    """Leading-end labels stay as they are, unless they meet centre labels."""
    return tracks if all(track.streak == "leading" for track in tracks) else list(map(to_centre, tracks))


def hard_cases(track: Track) -> dict[str, np.ndarray]:
    """Masks of the occluded, blurred and still balls, as far as the track tells."""
    scale = reference_scale(track.size)
    occluded = np.isin(track.state, (State.PARTLY_HIDDEN, State.HIDDEN))
    blurred = np.linalg.norm(half_streak(track), axis=1) * scale >= _BLURRED_HALF_LENGTH
    steps = np.pad(np.linalg.norm(np.diff(track.xy, axis=0), axis=1), 1, constant_values=np.nan)
    still = np.fmax(steps[:-1], steps[1:]) * scale <= _STILL_SPEED
    return {"occluded": occluded & track.has_ball, "blurred": blurred & track.has_ball, "still": still}


def breaks(track: Track) -> np.ndarray:
    """A ball that is missing for one frame, shows for one, or is far from its neighbours' midpoint."""
    ball, found = track.has_ball, np.zeros(len(track), bool)
    off = np.linalg.norm(track.xy[1:-1] - (track.xy[:-2] + track.xy[2:]) / 2, axis=1) * reference_scale(
        track.size
    )
    found[1:-1] = ((ball[:-2] == ball[2:]) & (ball[1:-1] != ball[2:])) | (off > _JUMP)
    return found


def off_the_edges(track: Track) -> np.ndarray:
    """Balls so far inside the picture that, if they vanish, they have not left it."""
    return (np.abs(track.xy / track.size - 0.5) < 0.5 - _BORDER).all(1)


def flying(track: Track, pause: int = 3) -> np.ndarray:
    """Balls in a run that goes somewhere, unlike a spare on the floor. A run outlasts a `pause` of frames."""
    scale, found = reference_scale(track.size), np.zeros(len(track), bool)
    seen = np.flatnonzero(track.has_ball)
    gaps = np.diff(seen)
    jumps = np.linalg.norm(np.diff(track.xy[seen], axis=0), axis=1) * scale / gaps
    for run in np.split(seen, np.flatnonzero((gaps > pause) | (jumps > _FASTEST)) + 1):
        found[run] = (
            len(run) >= _FLIGHT_FRAMES and np.ptp(track.xy[run], axis=0).max() * scale >= _FLIGHT_SPAN
        )
    return found


def rallies(track: Track) -> np.ndarray:
    """Each frame's rally. One starts where the ball comes back after a pause."""
    starts, seen = np.zeros(len(track), bool), np.flatnonzero(track.has_ball)
    starts[seen[1:][np.diff(track.time[seen]) > _PAUSE_SECONDS]] = True
    return starts.cumsum()
