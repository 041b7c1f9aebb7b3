"""Learning-rate schedules and optimisers."""

import jax
import jax.numpy as jnp
import optax

from gbgm_jax.train.muon import limit_kernel_norms, muon
from gbgm_jax.train.options import TrainOptions
from gbgm_jax.trees import Tree


def build_schedule(options: TrainOptions, steps: int, steps_per_epoch: float) -> optax.Schedule:
    """The rate at each of a run's `steps`: a warm-up that starts above zero, then a decay to it."""
    peak = options.learning_rate
    warmup = options.warmup_steps or round(options.warmup_epochs * steps_per_epoch)
    remaining = max(steps - warmup, 1)
    if options.schedule == "cosine":
        decay = optax.cosine_decay_schedule(peak, remaining)
    else:
        decay = optax.polynomial_schedule(peak, 0.0, options.power, remaining)
    if not warmup:
        return decay

    def rise(step: jax.typing.ArrayLike) -> jax.Array:
        return peak * (jnp.asarray(step) + 1) / warmup

    return optax.join_schedules([rise, decay], [warmup])


def decayed(params: Tree) -> Tree:
    """Which of `params` decay: kernels, but not biases, norms, position tables or class tokens."""
    return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)


def build_optimizer(
    options: TrainOptions, schedule: optax.Schedule
) -> optax.GradientTransformation:
    """The optimiser that `options` name, at the rates of `schedule`.

    SGD adds its weight decay to the gradient, and AdamW to the update, as in PyTorch.
    """
    clip = optax.clip_by_global_norm(options.clip_norm) if options.clip_norm else optax.identity()
    decay = ("decay", optax.add_decayed_weights(options.weight_decay, decayed))
    sgd = [decay, ("momentum", optax.trace(options.momentum, options.nesterov))]
    rate = ("rate", optax.scale_by_learning_rate(schedule))
    # The names are the keys of the optimiser's state in checkpoints.
    steps: list[tuple[str, optax.GradientTransformation]]
    if options.optimizer == "sgd":
        steps = [*sgd, rate]
    elif options.optimizer == "adamw":
        steps = [("adam", optax.scale_by_adam(*options.betas)), decay, rate]
    else:
        steps = [("muon", muon(options.muon, optax.named_chain(*sgd), options.weight_decay)), rate]
        if options.muon.max_norm:
            steps.append(("limit", limit_kernel_norms(options.muon.max_norm)))
    return optax.named_chain(("clip", clip), *steps)
