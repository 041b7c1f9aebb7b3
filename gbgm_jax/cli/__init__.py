"""The command line. A command's module is imported only when it runs, so that help is quick."""

import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence

from gbgm_jax.cli.cache import cache_compiled_programs
from gbgm_jax.cli.memory import tune_memory
from gbgm_jax.cli.parser import parse
from gbgm_jax.errors import InputError, Interrupted


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command in `argv`, by default this process's, and returns its exit code."""
    code = _run(sys.argv[1:] if argv is None else argv)
    jax = sys.modules.get("jax")
    if code == 1 and jax and jax.distributed.is_initialized():
        # A normal exit would wait minutes for hosts that are themselves waiting for this one.
        os._exit(code)
    return code


def _run(argv: Sequence[str]) -> int:
    try:
        arguments = parse(argv)
        tune_memory()
        if isinstance(sys.stdout, io.TextIOWrapper):  # Any file name can be printed.
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        # Only host 0 fills the cache. A GPU host that misses it waits for ever for host 0's part
        # of the autotuning, so several hosts get a cache only if the user names a shared one.
        if not getattr(arguments, "coordinator", None):
            cache_compiled_programs()
        _quieten_libraries()
        importlib.import_module("gbgm_jax.data.decode.images").lift_pillows_limit()
        importlib.import_module(f"gbgm_jax.cli.{arguments.command}").run(arguments)
    except InputError as error:
        return _fail(f"error: {error}", 1)
    except BrokenPipeError:  # As after `| head`. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        return _fail(f"error: {where}{error.strerror or error}", 1)
    except RuntimeError as error:
        if type(error).__name__ != "JaxRuntimeError":  # By name, to leave JAX unimported here.
            raise
        reason = str(error).partition("\n")[0]
        hint = "; raise train.accumulate or set model.remat" * ("RESOURCE_EXHAUSTED" in reason)
        return _fail(f"error: {reason}{hint}", 1)
    except Interrupted as stop:
        return _fail(str(stop), stop.exit_code)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    return 0


def _quieten_libraries() -> None:
    """Orbax and tifffile log failures that we report ourselves, and Orbax's unfinished reads and
    writes then complain that their event loop has gone."""
    logging.getLogger("absl").addFilter(lambda record: record.levelno >= logging.CRITICAL)
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    report = sys.unraisablehook
    sys.unraisablehook = lambda event: (
        None if str(event.exc_value) == "Event loop is closed" else report(event)
    )


def _fail(message: str, code: int) -> int:
    print(" ".join(line.strip() for line in message.splitlines()), file=sys.stderr)
    return code
