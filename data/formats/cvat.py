"""CVAT 1.1 XML. Reads points, boxes and ellipses for video or images; writes one track of points."""

import re
from typing import TextIO
from xml.etree.ElementTree import Element, SubElement, fromstring, indent, tostring

import numpy as np

from data.formats.builder import MODEL, Point, TrackBuilder, ball_labels, state_named, written_origins
from data.track import FILLED, HUMAN, MEASURES, State, Track

SHAPES = ("points", "box", "ellipse")
_ATTRIBUTES = ("state", "origin", *MEASURES, "streak", "absent_includes_hidden")
_OUT_OF_PLAY = {"abandoned", "bg", "spare"}


def parse(text: str) -> Element:
    if "<!ENTITY" in text:
        raise ValueError("it defines XML entities, which CVAT never does")
    root = fromstring(text)
    if root.tag != "annotations":
        raise ValueError(f"the root element is <{root.tag}>; CVAT's is <annotations>")
    return root


def read(text: str, builder: TrackBuilder) -> None:
    root = parse(text)
    if len({element.get("task_id") for element in root if element.get("task_id")}) > 1:
        raise ValueError("it holds several tasks; export this video's task alone")
    if (size := root.find("meta//original_size")) is not None:
        builder.set_labelled_size((int(size.findtext("width", "")), int(size.findtext("height", ""))))
    tracks = root.findall("track")
    shapes = [shape for shape in root.findall("image/*") if shape.tag in SHAPES]
    labels = ball_labels(element.attrib["label"] for element in tracks + shapes)
    step = re.search(r"step=([1-9]\d*)", root.findtext("meta//frame_filter", ""))
    _read_tracks([t for t in tracks if t.get("label") in labels], int(step[1]) if step else 1, builder)
    for image in root.findall("image"):
        _read_image(image, labels, builder)


def _read_image(image: Element, labels: set[str], builder: TrackBuilder) -> None:
    builder.where = f"image {image.attrib['name']!r}"
    for shape in image:
        if shape.tag in SHAPES and shape.get("label") in labels and _in_play(shape):
            builder.set_labelled_size((int(image.attrib["width"]), int(image.attrib["height"])))
            by_name = builder.video.path.is_dir()
            frame = builder.frame_of_image(image.attrib["name"]) if by_name else int(image.attrib["id"])
            _add_ball(frame, shape, shape.get("source"), builder)


def _read_tracks(tracks: list[Element], step: int, builder: TrackBuilder) -> None:
    """A ball is absent from an `outside` element up to the next element of any track, if there is one."""
    outside: dict[int, tuple[Element, str | None]] = {}
    frames = set()
    for track in tracks:
        shapes = list(filter(_in_play, track))
        for shape in shapes:
            frame = int(shape.attrib["frame"])
            builder.where = f"track {track.get('id')}, frame {frame}"
            builder.check_frame(frame)
            frames.add(frame)
            if shape.get("outside") != "1":
                _add_ball(frame, shape, track.get("source"), builder)
            # CVAT itself closes a lone shape with an outside element, which no person has checked.
            elif len(shapes) != 2 or shape is shapes[0] or "state" in attributes_of(shape):
                outside[frame] = shape, track.get("source")
    starts = sorted(frames)
    for start, stop in zip(starts, [*starts[1:], None], strict=False):
        if start in outside:
            shape, source = outside[start]
            builder.where = f"frame {start}"
            stated = state_named(attributes_of(shape).get("state", "absent"))
            # Attributes carry over when a person marks a ball as outside.
            state = stated if stated in (State.UNKNOWN, State.HIDDEN) else State.ABSENT
            for frame in range(start, stop or start + 1, step):
                if builder.track.state[frame] == State.UNKNOWN:
                    _add(frame, state, None, shape, source, builder)


def attributes_of(shape: Element) -> dict[str, str]:
    return {child.attrib["name"]: child.text for child in shape.findall("attribute") if child.text}


def _in_play(shape: Element) -> bool:
    return shape.tag != "attribute" and _OUT_OF_PLAY.isdisjoint(attributes_of(shape).values())


def _add_ball(frame: int, shape: Element, source: str | None, builder: TrackBuilder) -> None:
    state = State.VISIBLE
    if shape.get("occluded") == "1":
        state = State.PARTLY_HIDDEN if attributes_of(shape).get("state") == "partly_hidden" else State.HIDDEN
    _add(frame, state, centre_of(shape), shape, source, builder)


def _add(
    frame: int, state: State, xy: Point | None, shape: Element, source: str | None, builder: TrackBuilder
) -> None:
    stated = attributes_of(shape)
    origin = stated.get("origin", MODEL if source == "auto" else HUMAN)
    if xy and shape.get("keyframe") == "0":
        origin = FILLED
    builder.set_conventions(stated.get("streak"), stated.get("absent_includes_hidden"))
    if state != State.UNKNOWN:
        builder.add(
            frame, state, xy, origin, **{key: float(stated[key]) for key in MEASURES if key in stated}
        )


def centre_of(shape: Element) -> Point:
    if shape.tag == "box":
        left, top, right, bottom = (float(shape.attrib[name]) for name in ("xtl", "ytl", "xbr", "ybr"))
        return (left + right) / 2, (top + bottom) / 2
    if shape.tag == "ellipse":
        return float(shape.attrib["cx"]), float(shape.attrib["cy"])
    if shape.tag != "points" or ";" in shape.attrib["points"]:
        raise ValueError("a ball must be one point, a box or an ellipse")
    x, y = shape.attrib["points"].split(",")
    return float(x), float(y)


def write(track: Track, file: TextIO, video_name: str) -> None:
    file.write('<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>\n')
    file.write(_serialised(_meta(track, video_name)))
    file.write('<track id="0" label="ball" source="file">\n')
    origins, has_ball = written_origins(track), track.has_ball
    unknown = track.state == State.UNKNOWN
    # One element serves a whole run of unknown frames.
    for frame in np.flatnonzero(~(unknown & np.r_[False, unknown[:-1]])):
        state = State(track.state[frame])
        x, y = np.nan_to_num(track.xy[frame])
        shape = Element("points", frame=str(frame), points=f"{x:.4f},{y:.4f}", keyframe="1", z_order="0")
        shape.set("outside", str(int(not has_ball[frame])))
        shape.set("occluded", str(int(state in (State.PARTLY_HIDDEN, State.HIDDEN))))
        measures = (f"{getattr(track, name)[frame]:.6f}".replace("nan", "") for name in MEASURES)
        values = (
            state.name.lower(),
            origins[frame],
            *measures,
            track.streak,
            int(track.absent_includes_hidden),
        )
        for name, value in zip(_ATTRIBUTES, values, strict=True):
            SubElement(shape, "attribute", name=name).text = str(value)
        file.write(_serialised(shape))
    file.write("</track>\n</annotations>\n")


def _meta(track: Track, video_name: str) -> Element:
    def add(parent: Element, tag: str, **children: object) -> Element:
        element = SubElement(parent, tag)
        for name, value in children.items():
            SubElement(element, name).text = str(value)
        return element

    meta = Element("meta")
    task = add(meta, "task", name=video_name, size=len(track), mode="interpolation", start_frame=0)
    add(task, "original_size", width=track.size[0], height=track.size[1])
    attributes = add(add(add(task, "labels"), "label", name="ball", type="points"), "attributes")
    for name in _ATTRIBUTES:
        add(attributes, "attribute", name=name, mutable=True, input_type="text", default_value="", values="")
    indent(meta)
    return meta


def _serialised(element: Element) -> str:
    """XML has no spelling for most control characters."""
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "\ufffd", tostring(element, "unicode")) + "\n"
