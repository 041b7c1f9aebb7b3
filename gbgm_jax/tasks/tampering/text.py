"""Where a page has text, if no mask says so."""

import numpy as np

_INK_CONTRAST, _INK_REACH = 60, 5  # Grey levels; pixels.


def guess_text(grey: np.ndarray) -> np.ndarray:
    """A boolean mask of the pixels of `grey`, uint8 `[H, W]`, that are near a strong edge."""

    def nearby(extreme: np.ufunc) -> np.ndarray:  # Six times as fast as SciPy's filters.
        x = np.pad(grey, _INK_REACH // 2, "edge")
        for length in grey.shape:  # Each pass filters one axis, and transposes for the next.
            x = extreme.reduce([x[i : i + length] for i in range(_INK_REACH)]).T
        return x

    return nearby(np.maximum) - nearby(np.minimum) > _INK_CONTRAST
