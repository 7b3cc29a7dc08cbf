"""Say so if a fit has left out readings that are no outliers."""

import numpy as np

from geomsindy.fitting.doubts import Doubts
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.record import Segments


def check_coverage(estimate: Estimate, doubts: Doubts) -> None:
    """Warn of consecutive samples that say something about the motion, but are in no segment."""
    record, missed = estimate.shooting.record, ~estimate.shooting.covered
    first = np.flatnonzero(np.diff(2 * record.labels + missed, prepend=-1))
    pieces = Segments(first, np.diff(first, append=len(missed))).take(missed[first])
    if len(pieces.first) and len((lost := record.informative(pieces)).first):
        start, run = lost.first[0], record.runs[lost.first[0]]
        doubts.add(
            f"The model cannot follow {lost.length.sum():,} of the samples, first at sample "
            f"{start - record.runs.searchsorted(run):,} of run {run}, and was fitted without them. "
            "Check those readings. If they are sound, a term is missing or that run has other coefficients."
        )
