import os

import pytest

from gbgm_jax.cli import cache, main


@pytest.fixture
def environment(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path)})
    return os.environ


def test_the_cache_is_private_and_drops_its_oldest_programs(environment, tmp_path, monkeypatch):
    folder = tmp_path / "gbgm_jax"
    cache.cache_compiled_programs()
    assert environment.pop("JAX_COMPILATION_CACHE_DIR") == str(folder)
    assert folder.stat().st_mode & 0o777 == 0o700
    for age, name in enumerate(("new-cache", "old-cache", "notes.txt")):
        (folder / name).write_bytes(bytes(10))
        os.utime(folder / name, (0, 100 - age))
    monkeypatch.setattr(cache, "_MOST_BYTES", 15)
    cache.cache_compiled_programs()
    assert {file.name for file in folder.iterdir()} == {"new-cache", "notes.txt"}


def test_a_folder_that_others_can_write_is_not_used(environment, tmp_path):
    (tmp_path / "gbgm_jax").mkdir()
    (tmp_path / "gbgm_jax").chmod(0o777)
    cache.cache_compiled_programs()
    assert "JAX_COMPILATION_CACHE_DIR" not in environment


@pytest.mark.parametrize(("flags", "cached"), [([], True), (["--coordinator=auto"], False)])
def test_several_hosts_get_no_cache_of_their_own(environment, flags, cached):
    assert main(["train", *flags]) == 1  # With no config, it stops before it joins any host.
    assert ("JAX_COMPILATION_CACHE_DIR" in environment) == cached


def test_a_system_with_no_user_ids_gets_no_cache(environment, monkeypatch):
    monkeypatch.delattr(os, "getuid")
    cache.cache_compiled_programs()
    assert "JAX_COMPILATION_CACHE_DIR" not in environment
