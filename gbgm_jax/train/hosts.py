"""Joining the other hosts of a run."""

import jax

from gbgm_jax.errors import InputError, require

_LOOPBACK = ("127.", "localhost:", "[::1]:")


def join_hosts(coordinator: str, hosts: int | None, host_id: int | None) -> None:
    """Connects this process to the other hosts. It must come before any other use of JAX.

    Args:
        coordinator: Host 0's `HOST:PORT`, or `auto` to read everything from Slurm or a TPU pod.
        hosts: The number of hosts; None with `auto`.
        host_id: This host's number, from 0 to `hosts - 1`; None with `auto`.
    """
    # The preemption service would take SIGTERM, and end the process before it has saved.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        if coordinator == "auto":
            unnumbered = hosts is None and host_id is None
            require(unnumbered, "--coordinator=auto takes no --hosts or --host-id")
            jax.distributed.initialize()
            return
        numbered = hosts is not None and host_id is not None and 0 <= host_id < hosts
        require(numbered, "--coordinator=HOST:PORT needs --hosts=N, and --host-id from 0 to N - 1")
        port = coordinator.rpartition(":")[2]
        require(port.isdecimal(), "--coordinator must be HOST:PORT or auto")
        jax.distributed.initialize(
            coordinator,
            hosts,
            host_id,
            cluster_detection_method="deactivate",
            # JAX would listen on every address, even for a run that stays on this machine.
            coordinator_bind_address=coordinator if coordinator.startswith(_LOOPBACK) else None,
        )
    except InputError:
        raise
    except (ValueError, RuntimeError) as error:
        raise InputError(f"cannot join the other hosts through {coordinator}: {error}") from error
