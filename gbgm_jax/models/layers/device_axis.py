"""What layers need to know of the mapped axis over which the trainer spreads a batch."""

import jax

DEVICE_AXIS = "devices"  # BatchNorm shares its statistics over a mapped axis of this name.
sharing_statistics = jax.make_user_context(True)  # Under `sharing_statistics(False)` it does not.


def shared_axis() -> str | None:
    """The mapped axis over which BatchNorm shares its statistics here, if there is one."""
    return _device_axis() if sharing_statistics.value else None


def most_over_devices(value: jax.Array) -> jax.Array:
    """The largest `value` on any device along `DEVICE_AXIS`, or `value` outside such an axis."""
    return jax.lax.pmax(value, DEVICE_AXIS) if _device_axis() else value


def _device_axis() -> str | None:
    try:
        return DEVICE_AXIS if jax.lax.axis_size(DEVICE_AXIS) > 1 else None
    except NameError:  # Not under pmap.
        return None
