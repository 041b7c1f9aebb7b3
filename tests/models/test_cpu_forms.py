"""The forms that are faster on a CPU give XLA's own values and derivatives."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import special

from gbgm_jax import models
from gbgm_jax.models.backbones.restormer import _channel_attention
from gbgm_jax.models.layers.basic import max_pool
from gbgm_jax.models.layers.cpu_forms import convolution
from gbgm_jax.models.layers.cpu_forms.convolution import convolve
from gbgm_jax.models.layers.cpu_forms.ordering import with_gradients_together
from gbgm_jax.models.layers.cpu_forms.products import bfloat16_product, flat_product
from gbgm_jax.models.layers.cpu_forms.winograd import suits_winograd
from tests.helpers import H100, KEY

NHWC = ("NHWC", "HWIO", "NHWC")
PADDINGS = st.sampled_from(["SAME", "VALID", "SAME_LOWER"])


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


def assert_same_with_derivatives(ours, exact, arguments, tolerance=2e-5, forward_mode=True):
    def results(function, *arguments):
        value, pull_back = jax.vjp(function, *arguments)
        gradients = pull_back(jnp.cos(np.arange(value.size)).reshape(value.shape))
        tangent = [jax.jvp(function, arguments, arguments)[1]] if forward_mode else []
        return [value, *gradients, *tangent]

    both = jax.jit(lambda *arguments: [results(f, *arguments) for f in (ours, exact)])
    for got, expected in zip(*jax.device_get(both(*arguments)), strict=True):
        margin = tolerance * np.abs(expected).max(initial=1)
        np.testing.assert_allclose(got, expected, atol=margin, strict=True)


def request(
    x=(2, 7, 10, 4), kernel=(3, 3, 4, 6), strides=(1, 1), padding="SAME", groups=1, **options
):
    """The shapes of a convolution's two arrays, and its other arguments."""
    defaults = {"rhs_dilation": (1, 1), "dimension_numbers": NHWC, "feature_group_count": groups}
    return (x, kernel), (strides, padding), defaults | options


def both_convolutions(geometry, options):
    return [
        lambda x, kernel, function=function: function(x, kernel, *geometry, **options)
        for function in (convolve, jax.lax.conv_general_dilated)
    ]


@st.composite
def requests_for(draw, form):
    """Convolutions that are meant to get this form."""
    count, inputs, outputs = (draw(st.integers(2, 4)) for _ in range(3))
    rows, cols = draw(st.integers(7, 10)), draw(st.integers(7, 10))
    size, stride, dilation, groups = 3, 1, 1, 1
    padding = draw(st.sampled_from(["SAME", [(1, 1), (1, 1)]]))
    if form == "_product_of_tiles":
        size = stride = draw(st.integers(1, 4))
        padding = draw(st.sampled_from(["VALID", [(0, 0), (0, 0)]]))
    elif form == "winograd":
        rows, cols = draw(st.sampled_from([(8, 8), (7, 10), (7, 7), (11, 6)]))
        count, inputs, outputs = 8, 30 + inputs, 62 + outputs
    elif form == "_three_by_three":
        dilation = draw(st.sampled_from([1, 2, 6]))
        padding = draw(st.sampled_from(["SAME", [(dilation, dilation)] * 2]))
    else:
        dilation, stride = draw(st.integers(1, 2)), 1 if form == "_depthwise" else 2
        if form == "_product_of_patches":  # A strided layer, or a grid smaller than the kernel.
            size, rows = draw(st.sampled_from([(3, rows), (4, 4), (5, 3)]))
        elif form == "_large_strided":
            size, rows, cols = draw(st.sampled_from([(4, 9, 10), (7, 15, 14)]))
        else:
            size, groups, outputs = draw(st.integers(2, 4)), inputs, inputs
        reach = dilation * (size - 1)
        pads = st.tuples(*[st.integers(max(0, reach + 2 - rows) // 2, reach)] * 2)
        padding = draw(st.tuples(pads, pads) | (PADDINGS if rows > reach else st.just("SAME")))
    kernel = (size, size, inputs // groups, outputs)
    geometry = ((stride, stride), padding, groups)
    return request((count, rows, cols, inputs), kernel, *geometry, rhs_dilation=(dilation,) * 2)


@pytest.mark.parametrize(
    "form",
    [
        "_product_of_tiles",
        "_product_of_patches",
        "_large_strided",
        "_depthwise",
        "_tap_by_tap",
        "_three_by_three",
        "winograd",
    ],
)
@settings(max_examples=5)
@given(st.data())
def test_each_form_is_reached_and_is_xlas_convolution(form, data):
    shapes, geometry, options = data.draw(requests_for(form))
    function, calls = getattr(convolution, form), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(convolution, form, lambda *given: calls.append(1) or function(*given))
        assert_same_with_derivatives(*both_convolutions(geometry, options), normal(*shapes))
    assert calls


@st.composite
def any_requests(draw):
    """Mostly square, so that they lie on both sides of each form's conditions."""

    def pair(most):
        number = st.integers(1, most)
        first = draw(number)
        return first, draw(number) if draw(st.integers(0, 5)) == 5 else first

    groups, inputs, outputs = draw(st.sampled_from([(1, 3, 2), (3, 1, 1), (2, 2, 2), (2, 1, 2)]))
    pads = st.tuples(st.integers(-1, 3), st.integers(0, 3))
    padding = draw(PADDINGS | st.tuples(pads, pads))
    x, kernel = (2, 9, 8, groups * inputs), (*pair(4), inputs, groups * outputs)
    return request(x, kernel, pair(3), padding, groups, rhs_dilation=pair(2))


@settings(max_examples=16)
@given(any_requests())
@example(request(rhs_dilation=(6, 6)))
@example(request(rhs_dilation=(18, 18)))  # The outer taps see only padding.
@example(request(kernel=(3, 3, 1, 4), groups=4, rhs_dilation=(18, 18)))
@example(request((128, 4, 3, 64), (3, 3, 64, 128)))  # One unfilled tile of Winograd's.
@example(request((2, 12, 8, 64), (3, 3, 64, 64), rhs_dilation=(2, 2)))  # Winograd's, interleaved.
@example(request(kernel=(2, 2, 4, 6), strides=(2, 2), padding="VALID", rhs_dilation=(2, 2)))
@example(request(kernel=(1, 1, 4, 6), strides=(2, 2)))
def test_any_convolution_is_xlas(asked):
    shapes, geometry, options = asked
    assert_same_with_derivatives(*both_convolutions(geometry, options), normal(*shapes))


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("sides", [(5, 6), (4, 7), (1, 1)])
def test_a_pool_gives_each_windows_gradient_to_its_first_maximum(size, sides):
    x = np.float32(np.random.default_rng(0).integers(-3, 0, (2, *sides, 4)))  # With many ties.
    pads = [(1, 1)] * 2 if size == 3 else [(0, side % 2) for side in sides]
    flaxs = functools.partial(nn.max_pool, window_shape=(size, size), strides=(2, 2), padding=pads)
    assert_same_with_derivatives(functools.partial(max_pool, size=size), flaxs, [x])
    with H100.chosen():
        np.testing.assert_array_equal(max_pool(x, size), flaxs(x))


def test_tied_gradients_keep_their_values_and_leave_a_frozen_weight_out():
    def loss(x, live, frozen, tie):
        x, live, frozen = tie((x, live, jax.lax.stop_gradient(frozen)))
        return jnp.sin(x @ live @ frozen).sum()

    arrays, gradient = normal((2, 3), (3, 4), (4, 5)), jax.grad(loss, (0, 1, 2))
    tied = functools.partial(gradient, tie=with_gradients_together)
    for ours, exact in zip(tied(*arrays), gradient(*arrays, tie=lambda tree: tree), strict=True):
        np.testing.assert_array_equal(ours, exact)
    equations = jax.make_jaxpr(tied)(*arrays).eqns
    (barrier,) = (one for one in equations if one.primitive.name == "optimization_barrier")
    assert [value.aval.shape for value in barrier.invars] == [(2, 3), (3, 4)]


def test_remat_saves_most_of_a_steps_memory():
    def scratch_bytes(remat):
        model, images = models.create("cifar_resnet32", 3, remat=remat), jnp.zeros((16, 16, 16, 3))
        variables = jax.eval_shape(model.init, KEY, images)

        def loss(variables, images):
            return model.apply(variables, images, train=True, mutable=["batch_stats"])[0].sum()

        lowered = jax.jit(jax.grad(loss)).lower(variables, images)
        as_commands_do = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
        return lowered.compile(as_commands_do).memory_analysis().temp_size_in_bytes

    assert scratch_bytes(remat=True) < 0.6 * scratch_bytes(remat=False)


NO_FORM = {
    "groups": request(kernel=(3, 3, 2, 4), groups=2),
    "channel multiplier": request(kernel=(3, 3, 1, 8), groups=4),
    "valid": request(padding="VALID"),
    "valid and wide": request((32, 8, 8, 64), (3, 3, 64, 64), padding="VALID"),
    "lopsided padding": request(padding=[(2, 0), (1, 1)]),
    "negative padding": request(strides=(2, 2), padding=[(-1, 1), (1, 1)]),
    "padding past the kernel": request(kernel=(3, 3, 1, 4), groups=4, padding=[(3, 3)] * 2),
    "padded 1x1": request(kernel=(1, 1, 4, 6), padding=[(1, 1)] * 2),
    "oblong kernel": request(kernel=(3, 1, 4, 6)),
    "unequal strides": request(strides=(1, 2)),
    "unequal dilations": request(rhs_dilation=(1, 2)),
    "input dilation": request(padding=[(1, 1)] * 2, lhs_dilation=(2, 2)),
    "batch groups": request(batch_group_count=2),
    "precision": request(strides=(2, 2), precision="highest"),
    "result type": request(preferred_element_type=jnp.float32),
    "empty batch": request((0, 7, 10, 4), strides=(2, 2)),
    "empty result": request((2, 2, 2, 4), padding="VALID"),
    "channels first": request((2, 3, 7, 3), (3, 3, 3, 3), dimension_numbers=None),
    "other kernel layout": request(kernel=(3, 3, 6, 4), dimension_numbers=("NHWC", "HWOI", "NHWC")),
    "one axis": request(
        (2, 7, 4), (3, 4, 6), (1,), rhs_dilation=(1,), dimension_numbers=("NWC", "WIO", "NWC")
    ),
}


@pytest.mark.parametrize("case", NO_FORM)
def test_what_no_form_computes_goes_to_xla_unchanged(case):
    shapes, geometry, options = NO_FORM[case]
    ours, exact = (
        str(jax.make_jaxpr(f)(*normal(*shapes))) for f in both_convolutions(geometry, options)
    )
    assert ours == exact


def test_integers_and_other_devices_go_to_xla():
    shapes, geometry, options = request(kernel=(3, 3, 1, 4), groups=4)
    trace = jax.make_jaxpr(both_convolutions(geometry, options)[0])
    assert "conv_general" not in str(trace(*normal(*shapes)))
    assert "conv_general" in str(trace(*(np.ones(shape, np.int32) for shape in shapes)))
    with H100.chosen():
        assert "conv_general" in str(trace(*normal(*shapes)))


def test_winograd_is_too_coarse_for_bfloat16():
    x, kernel = normal((32, 8, 8, 64), (3, 3, 64, 64))
    assert suits_winograd(x, kernel)
    assert not suits_winograd(x.astype(jnp.bfloat16), kernel)


@pytest.mark.parametrize(("product", "tolerance"), [(flat_product, 2e-5), (bfloat16_product, 0.01)])
@settings(max_examples=6)
@given(st.lists(st.integers(1, 3), max_size=3), st.sampled_from([5, 12, 16]), st.integers(1, 5))
def test_products_are_xlas(product, tolerance, leading, inputs, outputs):
    exact = functools.partial(jnp.tensordot, axes=1)
    arguments = normal((*leading, inputs), (inputs, outputs))
    assert_same_with_derivatives(product, exact, arguments, tolerance, product is flat_product)


def test_channel_attention_keeps_its_heads_apart():
    class Attention(nn.Module):
        @nn.compact
        def __call__(self, *grids):
            return _channel_attention(*grids, heads=2)

    grids, temperature = normal(*[(1, 4, 5, 6)] * 3), np.float32([0.5, 3])
    variables = {"params": {"attn.temperature": {"table": temperature.reshape(2, 1, 1)}}}
    attended = Attention().apply(variables, *grids).reshape(20, 2, 3)
    for head, sharpness in enumerate(temperature):
        query, key, value = (grid.reshape(20, 2, 3)[:, head] for grid in grids)
        cosines = (query / np.linalg.norm(query, axis=0)).T @ (key / np.linalg.norm(key, axis=0))
        expected = value @ special.softmax(sharpness * cosines, axis=1).T
        np.testing.assert_allclose(attended[:, head], expected, atol=1e-5)
