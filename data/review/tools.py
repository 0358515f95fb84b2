"""Questions as CVAT and Label Studio import them, and answers as they export them."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from data.files import write_json
from data.formats import check_length, cvat, labelstudio
from data.review.questions import Answer, Question

PICTURES = "pictures"

_CVAT_LABELS = [
    {"name": "ball", "type": "points", "attributes": []},
    {
        "name": "review",
        "type": "tag",
        "attributes": [
            {"name": name, "mutable": False, "input_type": kind, "default_value": value, "values": [value]}
            for name, kind, value in (("confirmed", "checkbox", "false"), ("reasons", "text", "none"))
        ],
    },
]
_LABEL_STUDIO_CONFIG = """<View>
  <Header value="$reasons"/>
  <KeyPointLabels name="point" toName="image">
    <Label value="ball" background="yellow"/>
    <Label value="hidden ball" background="magenta"/>
  </KeyPointLabels>
  <Choices name="review" toName="image" choice="multiple">
    <Choice value="confirmed"/>
  </Choices>
  <Image name="image" value="$image" zoom="true" zoomControl="true"/>
</View>
"""


def write_cvat(pictures: dict[str, Question], folder: Path) -> None:
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    for number, (name, question) in enumerate(pictures.items()):
        width, height = map(str, question.source.size)
        image = SubElement(root, "image", id=str(number), name=name, width=width, height=height)
        if question.guess:
            points = "{:.2f},{:.2f}".format(*question.guess)
            SubElement(image, "points", label="ball", source="auto", occluded="0", points=points, z_order="0")
        tag = SubElement(image, "tag", label="review", source="auto")
        SubElement(tag, "attribute", name="confirmed").text = "false"
        SubElement(tag, "attribute", name="reasons").text = "".join(filter(str.isprintable, question.hint))
    indent(root)
    ElementTree(root).write(folder / "annotations.xml", "utf-8", xml_declaration=True)
    write_json(folder / "labels.json", _CVAT_LABELS)


def write_labelstudio(pictures: dict[str, Question], folder: Path) -> None:
    tasks = []
    for name, question in pictures.items():
        (width, height), result = question.source.size, []
        if question.guess:
            x, y = question.guess
            value = {"x": 100 * x / width, "y": 100 * y / height, "width": 0.3, "keypointlabels": ["ball"]}
            names = {"id": "guess", "type": "keypointlabels", "from_name": "point", "to_name": "image"}
            result = [{**names, "original_width": width, "original_height": height, "value": value}]
        address = f"/data/local-files/?d={quote(f'{folder.name}/{PICTURES}/{name}')}"
        prediction = {"model_version": "balldistill", "result": result}
        tasks.append({"data": {"image": address, "reasons": question.hint}, "predictions": [prediction]})
    write_json(folder / "tasks.json", tasks)
    (folder / "config.xml").write_text(_LABEL_STUDIO_CONFIG)


WRITERS = {"cvat": write_cvat, "labelstudio": write_labelstudio}


def read_answers(path: Path) -> list[Answer]:
    text = _text(path).strip()
    if text.startswith("<"):
        return list(_cvat_answers(cvat.parse(text)))
    if text.startswith(("[", "{")):
        tasks = json.loads(text)
        return list(_labelstudio_answers(tasks if isinstance(tasks, list) else [tasks]))
    raise ValueError("expected CVAT's XML or ZIP, or Label Studio's JSON" if text else "the file is empty")


def _text(path: Path) -> str:
    if path.suffix.lower() != ".zip":
        check_length(path.stat().st_size)
        return path.read_text("utf-8-sig")
    try:
        with zipfile.ZipFile(path) as archive:
            check_length(archive.getinfo("annotations.xml").file_size)
            return archive.read("annotations.xml").decode("utf-8-sig")
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, KeyError) as error:
        raise ValueError(f"not a ZIP with CVAT's annotations.xml ({error})") from error


def _cvat_answers(root: Element) -> Iterator[Answer]:
    if root.find("track") is not None or root.find("image") is None:
        raise ValueError("it lists no pictures; export the task as `CVAT for images 1.1`")
    for image in root.findall("image"):
        name, tags = image.attrib["name"], image.findall("tag[@label='review']")
        shapes = [element for element in image if element.tag != "tag"]
        if strange := {shape.get("label") for shape in shapes} - {"ball"}:
            raise ValueError(f"{name}: has the label {strange.pop()!r}; use the export's labels.json")
        width, height = int(image.attrib["width"]), int(image.attrib["height"])
        try:
            points = [(x / width, y / height) for x, y in map(cvat.centre_of, shapes)]
        except (ValueError, ZeroDivisionError) as error:
            raise ValueError(f"{name}: {error}") from error
        hidden = any(shape.get("occluded") == "1" for shape in shapes)
        confirmed = any(cvat.attributes_of(tag).get("confirmed", "").lower() == "true" for tag in tags)
        # Where our tag is gone too, the guesses may never have been uploaded.
        yield Answer(name, points, hidden, confirmed, shown=bool(tags))


def _labelstudio_answers(tasks: list[labelstudio.Json]) -> Iterator[Answer]:
    for task in tasks:
        if "data" not in task:
            raise ValueError("this is not Label Studio's full export; choose JSON, not JSON-MIN")
        name, done = labelstudio.address_of(task), labelstudio.submitted(task)
        result = done[0]["result"] if done else []
        regions = [item for item in result if item["type"] != "choices"]
        if any(region["type"] != "keypointlabels" for region in regions):
            raise ValueError(f"{name}: a ball must be a key point; use the export's config.xml")
        points = [tuple(labelstudio.centre_of(region["value"], is_box=False)) for region in regions]
        hidden = any(labelstudio.label_of(region) == "hidden ball" for region in regions)
        confirmed = any("confirmed" in item["value"].get("choices", ()) for item in result)
        yield Answer(name, points, hidden, confirmed, shown=bool(done))
