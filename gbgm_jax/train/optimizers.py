"""Learning-rate schedules and optimisers."""

import jax
import jax.numpy as jnp
import optax

from gbgm_jax.train.muon import limit_kernel_norms, muon
from gbgm_jax.train.options import TrainOptions
from gbgm_jax.trees import Tree


def build_schedule(options: TrainOptions, steps: int, warmup: int) -> optax.Schedule:
    """The rate at each of a run's `steps`: it rises over the first `warmup`, and then decays."""
    peak, remaining = options.learning_rate, max(steps - warmup, 1)
    if options.schedule == "cosine":
        decay = optax.cosine_decay_schedule(peak, remaining, options.final_rate)
    else:
        decay = optax.polynomial_schedule(peak, options.final_rate * peak, options.power, remaining)
    if not warmup:
        return decay

    def rise(step: jax.typing.ArrayLike) -> jax.Array:
        return peak * (jnp.asarray(step) + 1) / warmup

    return optax.join_schedules([rise, decay], [warmup])


def decayed(params: Tree) -> Tree:
    """Which of `params` decay: kernels, but not biases, norms, position tables or class tokens."""
    return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)


def _momentum(options: TrainOptions, warmup: int) -> optax.GradientTransformation:
    if options.warmup_momentum is None or not warmup:
        return optax.trace(options.momentum, options.nesterov)
    rising = optax.linear_schedule(options.warmup_momentum, options.momentum, warmup)
    return optax.inject_hyperparams(optax.trace, "nesterov")(rising, options.nesterov)


def _early_biases(first: float, warmup: int) -> optax.GradientTransformation:
    """Scales the biases' updates, so that their rate falls from `first` times the highest."""

    def factor(step: jax.typing.ArrayLike) -> jax.Array:
        done = jnp.minimum((jnp.asarray(step) + 1) / warmup, 1)
        return 1 + first * (1 - done) / done

    def biases(params: Tree) -> Tree:
        return jax.tree.map_with_path(lambda path, _: path[-1].key == "bias", params)

    return optax.masked(optax.scale_by_schedule(factor), biases)


def build_optimizer(
    options: TrainOptions, schedule: optax.Schedule, warmup: int = 0
) -> optax.GradientTransformation:
    """The optimiser that `options` name, at the rates of a `schedule` with this `warmup`.

    SGD adds its weight decay to the gradient, and AdamW to the update, as in PyTorch.
    """
    clip = optax.clip_by_global_norm(options.clip_norm) if options.clip_norm else optax.identity()
    decay = ("decay", optax.add_decayed_weights(options.weight_decay, decayed))
    sgd = [decay, ("momentum", _momentum(options, warmup))]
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
    if options.warmup_bias_rate and warmup:
        steps.append(("early_biases", _early_biases(options.warmup_bias_rate, warmup)))
    return optax.named_chain(("clip", clip), *steps)
