"""On the parser alone: a command must never run with a URL, which a library might connect to."""

import pytest

from gbgm_jax.cli.parser import parse
from gbgm_jax.errors import InputError


@pytest.mark.parametrize("url", ["gs://bucket/run", "s3://bucket/run", "HTTPS://example.invalid/a"])
@pytest.mark.parametrize(
    "words",
    [
        "--workdir={}",
        "--workdir {}",
        "export --out={}",
        "predict {}",
        "check {}",
        "eval --weights={}",
        "--config.data.tfds_dir={}",
        "--config.data.tfds_dir {}",
        "--config.data.source=tfds:{}",
    ],
)
def test_a_url_is_refused(words, url):
    with pytest.raises(InputError, match="is a URL; give a path"):
        parse(words.format(url).split())


def test_other_colons_are_not_urls():
    words = ["--config=cifar10_resnet:32", "--config.data.source=tfds:cifar10", "--workdir=a:/b"]
    assert parse([*words, "--coordinator=node0:1234"]).overrides == {"data.source": "tfds:cifar10"}
