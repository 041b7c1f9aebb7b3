"""`gbgm export`."""

import dataclasses
import os
from argparse import Namespace

from gbgm_jax.cli.options import trained_model, workdir
from gbgm_jax.config import override
from gbgm_jax.errors import require
from gbgm_jax.models.weights.cards import Card, Preprocessing
from gbgm_jax.models.weights.export import export
from gbgm_jax.tasks.builders import decoder_options, model_options
from gbgm_jax.tasks.resolving import PATH_KEYS


def run(arguments: Namespace) -> None:
    trained = trained_model(arguments)
    require(trained.run or arguments.out, "pass --out, the folder to write")
    config = trained.config
    inputs = {field.name: config.data[field.name] for field in dataclasses.fields(Preprocessing)}
    preprocessing = dataclasses.replace(Preprocessing(**inputs), image_size=trained.task.input_size)
    # An export is made to be shared, so it does not say where things were on this machine.
    override(config, {key: "" for key in PATH_KEYS if os.path.isabs(config[key])})
    card = Card(
        config.model.name,
        preprocessing,
        tuple(trained.class_names),
        options=model_options(config),
        run_config=config.to_dict(),
        task=config.task,
        decoder=decoder_options(config),
    )
    folder = arguments.out or workdir(arguments) / "export"
    export(folder, trained.task.model, trained.variables, card)
    print(folder)
