"""Locks on a file system with no `flock`."""

import errno
import fcntl
import os
import subprocess
import sys

import pytest

from gbgm_jax import locks
from tests.helpers import ROOT

LEASE_SECONDS = 2
HOLDER = f"""
import errno, fcntl, pathlib, socket, sys, time
from gbgm_jax import locks

def unsupported(*_):
    raise OSError(errno.ENOSYS, "no flock")

fcntl.flock, socket.gethostname = unsupported, lambda: "another-host"
locks._LEASE_SECONDS = {LEASE_SECONDS}
with locks.locked(pathlib.Path(sys.argv[1]), busy="busy"):
    print("held", flush=True)
    time.sleep(600)
"""


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_living_holder_keeps_the_lock_and_a_killed_one_loses_it(tmp_path, monkeypatch, code):
    def unsupported(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(locks, "_LEASE_SECONDS", LEASE_SECONDS)
    path = tmp_path / ".lock"
    command = [sys.executable, "-c", HOLDER, path]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as holder:
        try:
            assert holder.stdout.readline() == "held\n"
            with pytest.raises(locks.BusyError), locks.locked(path, busy="busy"):
                pass
        finally:
            holder.kill()
    with locks.locked(path, busy="busy") as require_held:
        require_held()
