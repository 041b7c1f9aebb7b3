"""`gbgm predict`."""

import csv
import sys
from argparse import Namespace

import numpy as np

from gbgm_jax.cli.options import evaluator, trained_model
from gbgm_jax.data.datasets import readable
from gbgm_jax.data.folders import image_paths
from gbgm_jax.data.sources import FileSource, Source
from gbgm_jax.files import as_text


def run(arguments: Namespace) -> None:
    paths = image_paths(arguments.paths)
    trained = trained_model(arguments, ("data.skip_unreadable",))
    source: Source = FileSource("", paths, np.zeros(len(paths), np.int32))
    if "data.skip_unreadable" in arguments.overrides and trained.config.data.skip_unreadable:
        source, _ = readable(source, trained.config.data.workers)
    score, variables = evaluator(trained, source)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(("path", "label", "probability"))
    results = (
        pair
        for batch in score.batches(variables)
        for pair in zip(batch["top_classes"][:, 0], batch["probability"], strict=True)
    )
    for index, (number, probability) in enumerate(results):
        if index < len(source):  # The last batch is padded.
            label = trained.class_names[number]
            writer.writerow((as_text(source.name(index)), as_text(label), f"{probability:.6f}"))
