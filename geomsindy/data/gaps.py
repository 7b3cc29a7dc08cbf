"""Where a recording was interrupted."""

import numpy as np

from geomsindy.arrays import Floats, Mask, running_median

# A step this many times the median of its neighbours is a gap.
_GAP_RATIO = 8
_GAP_NEIGHBOURS = 7


def long_steps(steps: Floats) -> Mask:
    """Which of the consecutive `steps` are gaps."""
    if not len(steps) or steps.max() <= _GAP_RATIO * steps.min():
        return np.zeros(len(steps), dtype=bool)
    return steps > _GAP_RATIO * running_median(steps, _GAP_NEIGHBOURS)
