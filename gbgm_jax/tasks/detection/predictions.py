"""A detector's boxes, as pictures and as a COCO file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gbgm_jax.data import Source
from gbgm_jax.data.loader import unstack
from gbgm_jax.data.sources import names_of
from gbgm_jax.files import write_json
from gbgm_jax.outputs import Outputs
from gbgm_jax.pictures.images import output_stems, palette, save_image
from gbgm_jax.tasks.detection.scores import coco_box
from gbgm_jax.trees import HostArrays

_FILE, _PICTURES = "detections.json", "pictures"
_LEAST_SIDE = 320  # Smaller images are enlarged, so that the captions can be read.


def with_boxes(
    image: Image.Image, boxes: np.ndarray, classes: np.ndarray, captions: Sequence[str]
) -> Image.Image:
    """A copy of `image` with its `[K, 4]` `boxes`, in their `classes`' colours."""
    zoom = -(-_LEAST_SIDE // max(image.size))
    picture = image.resize((zoom * image.width, zoom * image.height), Image.Resampling.NEAREST)
    line = max(2, max(picture.size) // 320)
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(7 * line)
    for box, number, caption in zip(zoom * boxes[::-1], classes[::-1], captions[::-1], strict=True):
        colour = tuple(palette()[number % 255].tolist())
        draw.rectangle(box.tolist(), outline=colour, width=line)
        corner = (box[0] + line, max(box[1] - 9 * line, 0))  # Above the box, if there is room.
        pale = tuple((channel + 255) // 2 for channel in colour)
        draw.rectangle(draw.textbbox(corner, caption, font, stroke_width=line), pale)
        draw.text(corner, caption, "black", font)
    return picture


def with_true_boxes(inputs: HostArrays, class_names: Sequence[str]) -> np.ndarray:
    """The images of a batch of training `inputs`, each with its boxes."""
    pictures = []
    for row in unstack({key: inputs[key] for key in ("unmasked", "boxes", "classes")}):
        present = row["classes"] >= 0
        boxes, classes = row["boxes"][present], row["classes"][present]
        captions = [class_names[number] for number in classes]
        pictures.append(with_boxes(Image.fromarray(row["unmasked"]), boxes, classes, captions))
    return np.array(pictures)


def write_detections(
    folder: Path,
    class_names: Sequence[str],
    source: Source,
    statistics: Iterable[HostArrays],
    min_score: float,
) -> list[tuple[object, ...]]:
    """Draws each image, writes the COCO file, and returns a row for each box."""
    paths = names_of(source)
    pictures = [f"{_PICTURES}/{stem}.jpg" for stem in output_stems(paths)]
    outputs = Outputs(folder, "predict")
    outputs.check([_FILE, *pictures], folders=[_PICTURES])
    images: list[Mapping[str, object]] = []
    annotations: list[Mapping[str, object]] = []
    lines: list[tuple[object, ...]] = []
    for index, (picture, row) in enumerate(zip(pictures, statistics, strict=False)):
        image, sure = source.read(index)[0], row["scores"] > min_score
        boxes, classes, scores = (row[key][sure] for key in ("boxes", "classes", "scores"))
        captions = [f"{class_names[n]} {s:.2f}" for n, s in zip(classes, scores, strict=True)]
        with outputs.writing(picture):
            save_image(with_boxes(image, boxes, classes, captions), folder / picture)
        name = os.path.relpath(os.path.realpath(paths[index]), folder.resolve())
        images.append(
            {"id": index + 1, "file_name": name, "width": image.width, "height": image.height}
        )
        for box, number, score in zip(boxes, classes.tolist(), scores.tolist(), strict=True):
            bbox = [round(value, 2) for value in coco_box(box)]
            entry = {"id": len(annotations) + 1, "image_id": index + 1, "category_id": number + 1}
            sizes = {"bbox": bbox, "area": round(bbox[2] * bbox[3], 2), "iscrowd": 0}
            annotations.append(entry | sizes | {"score": round(score, 6)})
            lines.append((paths[index], class_names[number], f"{score:.6f}", *bbox))
    categories = [{"id": number + 1, "name": name} for number, name in enumerate(class_names)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    with outputs.writing(_FILE):
        write_json(folder / _FILE, content)
    return lines
