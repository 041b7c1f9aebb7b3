"""`--passed=FILE` lets a later call go on with the tests that have not passed yet."""

from pathlib import Path

import pytest


class Record:
    def __init__(self, path):
        self.path = path

    def pytest_runtest_setup(self, item):
        if self.path.exists() and item.nodeid in self.path.read_text().splitlines():
            pytest.skip("passed in an earlier call")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        yield  # Raises if the test fails.
        with self.path.open("a") as file:
            print(item.nodeid, file=file)


def pytest_addoption(parser):
    parser.addoption("--passed", type=Path, help="a file that lists the tests that have passed")


def pytest_configure(config):
    if path := config.getoption("passed"):
        config.pluginmanager.register(Record(path))
