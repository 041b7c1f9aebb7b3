"""`gbgm export`."""

import dataclasses
from argparse import Namespace

from gbgm_jax.cli.options import trained_model
from gbgm_jax.errors import require
from gbgm_jax.models.cards import Card, Preprocessing
from gbgm_jax.models.export import export
from gbgm_jax.tasks.builders import model_options


def run(arguments: Namespace) -> None:
    trained = trained_model(arguments)
    require(trained.run or arguments.out, "pass --out, the folder to write")
    config = trained.config
    inputs = {field.name: config.data[field.name] for field in dataclasses.fields(Preprocessing)}
    preprocessing = Preprocessing(**inputs | {"image_size": trained.task.input_size})
    settings = config.to_dict()
    # An export is made to be shared, so it does not say where things were on this machine.
    for section, key in (("data", "source"), ("data", "tfds_dir"), ("model", "pretrained")):
        if settings[section][key].startswith("/"):
            settings[section][key] = ""
    card = Card(
        config.model.name,
        preprocessing,
        tuple(trained.class_names),
        options=model_options(config),
        run_config=settings,
    )
    folder = arguments.out or (trained.run and trained.run.path / "export")
    export(folder, trained.task.model, trained.variables, card)
    print(folder)
