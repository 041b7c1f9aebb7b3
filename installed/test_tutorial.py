"""The tutorial's commands, as printed, on a few generated photos outside the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

TUTORIAL = Path(__file__).parents[1] / "docs/tutorial.md"


def test_it_leads_from_a_folder_of_photos_to_a_verdict(tmp_path):
    rng = np.random.default_rng(0)
    for channel, name in enumerate(("red", "green")):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for index in range(5):
            pixels = rng.integers(0, 100, (120, 160, 3), np.uint8)
            pixels[..., channel] += 150
            Image.fromarray(pixels).save(tmp_path / "photos" / name / f"{index}.jpg")
    Image.fromarray(pixels).save(tmp_path / "new_photo.jpg")
    script = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "text": True}
    printed = subprocess.check_output(["sh", "-ec", script], **options)
    assert "new_photo.jpg," in printed and "Against none, by top1" in printed
    for name in ("preview.png", "runs/first/eval/confusion.png", "runs/study/report.html"):
        assert (tmp_path / name).exists()
