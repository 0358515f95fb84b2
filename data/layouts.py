"""Finds the clips under a footage folder and pairs each with its label file.

Every layout comes down to one rule. A path, less the folders that only say what kind of file they hold,
is a key, and a video and a label file with the same key belong together.
"""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from data.errors import InputError
from data.formats import FORMAT_OF_SUFFIX, MAX_LABEL_BYTES, tta
from data.image_folder import is_image, natural_order

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg"}

_KIND_FOLDERS = {
    *("video", "videos", "rallies_videos", "frame", "frames", "images"),
    *("csv", "corrected_csv", "annotations", "labels", "all"),
}
_GROUP_FOLDERS = {
    *("train", "training", "val", "test", "professional", "amateur", "dataset"),
    *("badminton", "tabletennis", "tennis"),
}
_SKIPPED = {"interp_ball", "pred_ball", "info", "segmentation_masks", "events_markup.json", "__macosx"}
_NAMED_BY_FOLDER = {"label", "labels", "ball_markup", "annotations"}

Key = tuple[str, ...]


class Found(NamedTuple):
    match: str
    name: str
    video: Path
    labels: Path | None


def find_clips(root: Path) -> list[Found]:
    """`root` is a footage folder, a data set in its own layout, a flat folder of videos or one video."""
    root = Path(root)
    if not root.exists():
        raise InputError(f"{root}: no such file or folder")
    if root.is_file():
        beside = [path for path in root.parent.iterdir() if _is_labels(path) and _stem(path) == root.stem]
        return [Found(root.stem, root.stem, root, _only(beside, root))]
    paths = list(_walk(root, frozenset()))
    videos = _videos_by_key(root, paths)
    if not videos:
        raise InputError(f"{root}: holds no videos ({', '.join(sorted(VIDEO_SUFFIXES))}) or numbered images")
    labels = defaultdict(list)
    for path in filter(_is_labels, paths):
        keys = [key for key in _label_keys(root, path, videos) if key in videos]
        if not keys:
            log.warning("%s: no video goes with this label file, so it is not used", path)
        for key in keys:
            labels[key].append(path)
    found: dict[tuple[str, str], Found] = {}
    for key, video in videos.items():
        clip = Found(*_match_and_name(key, root, video), video, _only(labels[key], video))
        if found.setdefault(clip[:2], clip) is not clip:
            raise InputError(
                f"{video} and {found[clip[:2]].video} are both {clip.match}/{clip.name}; rename one"
            )
    return sorted(found.values(), key=lambda clip: (natural_order(clip.match), natural_order(clip.name)))


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    """Files, and folders of numbered images. Links are followed, but never in a circle."""
    if (real := folder.resolve()) in ancestors:
        return
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder}: cannot be read ({error.strerror})") from error
    images = [path for path in entries if is_image(path) and re.search(r"\d", path.stem)]
    others = [path for path in entries if not is_image(path) and not path.name.startswith(".")]
    others = [path for path in others if path.name.lower() not in _SKIPPED]
    # Pictures beside videos or folders are thumbnails.
    if images and not any(_is_video(path) or path.is_dir() for path in others):
        yield folder
    for path in others:
        if path.is_dir():
            yield from _walk(path, ancestors | {real})
        elif path.exists() or _is_video(path) or _is_labels(path):
            yield path
        else:
            log.warning("%s: the link leads nowhere", path)


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _is_labels(path: Path) -> bool:
    return path.suffix.lower() in FORMAT_OF_SUFFIX and not path.is_dir()


def _stem(labels: Path) -> str:
    return labels.stem.removesuffix("_ball")


def _key(root: Path, folder: Path) -> Key:
    return tuple(part for part in folder.relative_to(root).parts if part.lower() not in _KIND_FOLDERS)


def _videos_by_key(root: Path, paths: list[Path]) -> dict[Key, Path]:
    files = [path for path in paths if _is_video(path) and not path.is_dir()]
    in_folder = defaultdict(list)
    for path in files:
        in_folder[path.parent].append(path)
    videos: dict[Key, Path] = {}
    for path in files:
        key = _key(root, path.parent)
        if path.parent.name == "videos" and (path.parents[1] / "all").is_dir():  # RacketVision
            key += tuple(path.stem.rsplit("_", 1))
        elif not (key and re.fullmatch(r"Clip\d+", key[-1]) and len(in_folder[path.parent]) == 1):
            key += (path.stem,)
        if videos.setdefault(key, path) is not path:
            raise InputError(f"{path} and {videos[key]} would be the same clip; remove or rename one")
    # Frames extracted from a video do not make a second clip.
    return {_key(root, path): path for path in paths if path.is_dir()} | videos


def _label_keys(root: Path, path: Path, videos: dict[Key, Path]) -> list[Key]:
    folder = _key(root, path.parent)
    for stem in (path.stem, _stem(path)):
        if (*folder, stem) in videos:
            return [(*folder, stem)]
    if path.stem.lower() in _NAMED_BY_FOLDER:
        inside = [folder] if folder in videos else [key for key in videos if key[:-1] == folder]
        if len(inside) > 1:
            raise InputError(f"{path}: {len(inside)} videos lie beside it; name it after the one it labels")
        return inside
    if blurball := re.fullmatch(r"(.+)_csv_(.+)", path.stem):
        return [key for key in videos if key[-2:] == blurball.groups()]
    if path.name in ("train.json", "val.json", "test.json"):
        return [(*folder, stem) for stem in _tta_videos(path)]
    return []


def _tta_videos(path: Path) -> set[str]:
    try:
        if path.stat().st_size > MAX_LABEL_BYTES:
            raise ValueError(f"it is past the limit of {MAX_LABEL_BYTES >> 20} MiB")
        return set(map(tta.video_stem, json.loads(path.read_text("utf-8-sig"))))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: not a TTA label file ({error})") from error


def _only(labels: list[Path], video: Path) -> Path | None:
    labels = [path for path in labels if path.parent.name == "corrected_csv"] or labels
    if len(labels) > 1:
        raise InputError(
            f"{video}: has several label files ({', '.join(map(str, sorted(labels)))}); keep one"
        )
    return labels[0] if labels else None


def _match_and_name(key: Key, root: Path, video: Path) -> tuple[str, str]:
    """The match is the first folder. Data sets number theirs anew in each group, so it keeps that prefix."""
    key = key or (root.resolve().name,)
    groups = next((i for i, part in enumerate(key[:-1]) if part.lower() not in _GROUP_FOLDERS), len(key) - 1)
    if groups < len(key) - 1:
        return "_".join(key[: groups + 1]), "_".join(key[groups + 1 :])
    if groups and video.parent.name.lower() not in _KIND_FOLDERS:  # a match that is named like a group
        return "_".join(key[:-1]), key[-1]
    return "_".join(key), key[-1]
