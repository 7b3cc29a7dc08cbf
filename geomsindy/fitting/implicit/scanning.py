"""The values at which to try each constant of a family with a mass matrix."""

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.forms.ranges import Ranges, within
from geomsindy.fitting.implicit.balance import Balance


def constant_scans(balance: Balance, duration: float) -> dict[int, Floats]:
    """For each constant that is sought, by its place among the names, values to try with the likeliest first."""
    family, constants = balance.family, balance.constants
    if not constants.size:
        return {}
    symbols, numbers = family.graph.symbols, constants.owner.searchsorted(constants.varying)
    sought = [symbols[place - len(constants.names)] for place in constants.varying]
    arguments = balance.windows.arguments(np.nan_to_num(constants.guess))
    values = {symbol: row for symbol, row in zip(symbols, arguments, strict=True) if symbol not in sought}
    guesses = dict(zip(sought, constants.guess[numbers], strict=True))
    terms = [*(candidate.term for candidate in family.candidates), *family.structure.variables.measured.values()]
    with np.errstate(all="ignore"):
        scans = Ranges(values, guesses, len(balance.windows.shares), duration).read((term, np.nan) for term in terms)
    return {
        place: within(scans[symbol], constants.guess[n], constants.low[n], constants.high[n]).values
        for place, symbol, n in zip(constants.varying.tolist(), sought, numbers, strict=True)
    }
