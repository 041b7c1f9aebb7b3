"""`gbgm export`."""

import dataclasses
import os
from argparse import Namespace

from gbgm_jax.cli.options import trained_model, workdir
from gbgm_jax.config.settings import declared_keys, nested
from gbgm_jax.errors import require
from gbgm_jax.models.weights.cards import Card
from gbgm_jax.models.weights.export import export
from gbgm_jax.options import Use
from gbgm_jax.preprocessing import Preprocessing
from gbgm_jax.tasks.builders import backbone_options
from gbgm_jax.train.standalone import standalone_program


def run(arguments: Namespace) -> None:
    """Writes a trained model as safetensors, with its card."""
    trained = trained_model(arguments)
    require(trained.run or arguments.out, "pass --out, the folder to write")
    settings, values = trained.settings, dict(trained.settings.values)
    # An export is made to be shared, so it does not say where things were on this machine.
    for name, key in declared_keys().items():
        if Use.PATH in key.use and os.path.isabs(values.get(name, "")):
            values[name] = ""
    values["data.exclude"] = ""
    preprocessing, backbone = Preprocessing.read(values, "data."), trained.task.model.backbone
    height, width = backbone.image_size, backbone.image_width
    card = Card(
        settings.model.name,
        dataclasses.replace(preprocessing, image_size=height, image_width=width),
        tuple(trained.class_names),
        options=backbone_options(settings),
        run_config=nested(values),
        task=settings.task,
        decoder=dict(settings.own.of_network()),
        scaling=trained.scaling,
    )
    folder = arguments.out or workdir(arguments) / "export"
    program = standalone_program(trained) if arguments.standalone else b""
    export(folder, trained.task.model, trained.variables, card, trained.seen(), program)
    print(folder)
