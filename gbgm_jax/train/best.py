"""The best epoch of a run so far, by its score on images that are not the reported ones."""

from typing import NamedTuple

import numpy as np

from gbgm_jax.train.run_folder import RunFolder
from gbgm_jax.trees import Variables


class Best(NamedTuple):
    """The scored `variables` at a `step`, and their `score` on the images that choose."""

    step: np.int32
    score: np.float64
    variables: Variables

    @classmethod
    def of(cls, run: RunFolder) -> "Best | None":
        """What `run` has stored. After a crash it may be from a step that is taken again."""
        saved = run.best.restore()
        return cls(**saved) if saved else None
