import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gbgm_jax.models.layers.attention import attend
from gbgm_jax.target import Target
from gpu.lowering import without_cudnn
from tests.helpers import CPU, H100, T4, TPU


def lowered_gradient(target, queries, keys, dtype=jnp.bfloat16, width=64, biased=False):
    shapes = [(2, queries, 4, width), *[(2, keys, 4, width)] * 2]
    shapes += [(1, 4, queries, keys)] * biased
    gradient = jax.grad(lambda parts: attend(*parts).astype(jnp.float32).sum())
    with target.chosen(), without_cudnn():
        traced = jax.jit(gradient).trace([jax.ShapeDtypeStruct(shape, dtype) for shape in shapes])
        return traced.lower(lowering_platforms=(target.platform,)).as_text()


@pytest.mark.parametrize(("queries", "keys"), [(197, 197), (65, 65), (49, 49), (50, 50), (64, 9)])
def test_the_fused_kernel_trains_any_number_of_tokens(queries, keys):
    assert "__cudnn$fmhaSoftmaxBackward" in lowered_gradient(H100, queries, keys)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (H100, {"dtype": jnp.float32}),
        (H100, {"biased": True}),
        (H100, {"width": 12}),
        (H100, {"width": 256}),
        (T4, {}),
        (Target("rocm"), {}),
        (TPU, {}),
    ],
)
def test_the_fused_kernel_is_left_out_where_it_cannot_run(target, options):
    assert "cudnn" not in lowered_gradient(target, 49, 49, **options)


def test_an_old_card_is_asked_for_no_bfloat16_product():
    products = [line for line in lowered_gradient(T4, 49, 49).splitlines() if "dot_general" in line]
    assert products
    assert [line for line in products if "bf16" in line] == []


@pytest.mark.parametrize(("queries", "keys"), [(5, 5), (6, 3), (3, 6)])
def test_a_padded_token_changes_no_value_or_gradient(queries, keys, monkeypatch):
    rng = np.random.default_rng(0)
    parts = [jnp.bfloat16(rng.normal(size=(2, count, 2, 8))) for count in (queries, keys, keys)]

    def results(target):
        with target.chosen():
            value, pull_back = jax.vjp(attend, *parts)
            return jax.tree.map(np.float32, (value, pull_back(parts[0])))

    expected, kernel, lengths = results(CPU), jax.nn.dot_product_attention, []

    def in_place_of_cudnn(query, key, value, *, implementation, **options):
        lengths.append((implementation, query.shape[1] % 2, key.shape[1] % 2))
        return kernel(query, key, value, **options)

    monkeypatch.setattr(jax.nn, "dot_product_attention", in_place_of_cudnn)
    chex.assert_trees_all_close(results(H100), expected, atol=0.02)
    assert lengths == [("cudnn", 0, 0)]
