"""`gbgm demo`."""

from argparse import Namespace

from gbgm_jax.analysis.demo import bundled_photo, demo_figure
from gbgm_jax.errors import require
from gbgm_jax.pictures.saving import check_destination, save_figure

_NEXT = """\
Open {out} to see what GBGM and MaskAnyNet do to a photo.

What to try next, where PHOTOS has a folder of images for each class:
  gbgm demo my_photo.jpg                                       the same for your own photo
  gbgm check PHOTOS                                            see how your images are read
  gbgm --config=finetune --config.data.source=PHOTOS           train a classifier on them
  gbgm compare --config=finetune --config.data.source=PHOTOS   find out whether masking helps
docs/tutorial.md goes through these steps."""


def run(arguments: Namespace) -> None:
    """Draws both methods on one photo, and says what to try next."""
    require(not arguments.overrides, "demo takes no settings; use preview for that")
    check_destination(arguments.out)
    save_figure(demo_figure(arguments.photo or bundled_photo()), arguments.out)
    print(_NEXT.format(out=arguments.out))
