"""A tiny TFDS set that needs no download. A child process can import it without JAX."""

import io

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 16, 16, 3), np.uint8)


class Swatches(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {
            "id": tfds.features.Scalar(np.int64),
            "image": tfds.features.Image(shape=(16, 16, 3)),
            "label": tfds.features.ClassLabel(names=["x", "y", "z"]),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, _):
        return {
            "train": self._generate_examples(range(9)),
            "validation": self._generate_examples(range(9, 12)),
            "test": iter([(0, {"id": 0, "image": self.png(0), "label": -1})]),
        }

    def _generate_examples(self, indices):
        for index in indices:
            yield index, {"id": index, "image": self.png(index), "label": index % 3}

    @staticmethod
    def png(index):
        buffer = io.BytesIO()
        Image.fromarray(IMAGES[index]).save(buffer, "png")
        return io.BytesIO(buffer.getvalue())


class Faulty(Swatches):
    def _split_generators(self, _):
        raise OSError("the archive\nis gone")
