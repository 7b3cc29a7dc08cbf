"""The likeliest cause of a model's error: the one whose forcing explains most of the jumps between its segments."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from geomsindy.arrays import Floats
from geomsindy.fitting.shooting.account import Account
from geomsindy.fitting.shooting.forcing import Forcing

# A cause is named if it explains this share of the error, beyond what its unknowns would by chance.
_EXPLAINS = 0.5
_CHANCE = 3.0
# Frequencies are tried this many to each that the record tells apart.
_OVERSAMPLING = 8


class Cause(NamedTuple):
    """A cause in words, with its remedy, and the (links, d, k) rates that it could add to the states."""

    text: str
    rates: Floats


def likeliest_cause(account: Account) -> str:
    """A sentence that names the cause, and one on what to try."""
    estimate, forcing = account.estimate, account.estimate.forcing
    family = estimate.shooting.flow.family
    missing = (
        "The likeliest cause is a term that the library lacks, since the error comes back whenever the state does. "
        "Add other terms."
    )
    if unused := family.unused_inputs:
        return f"No term uses the inputs {unused}, which a basis reaches by name: CustomBasis({unused})."
    if forcing is None:
        return missing
    error, recurs = max(float(forcing.freedom @ forcing.excess), 1.0), account.recurrence > _EXPLAINS
    causes = [*_mechanical_causes(account, forcing), *([] if recurs else [_drive(account, forcing)])]
    shares = [(forcing.explained_by(cause.rates)[0] - _CHANCE * cause.rates.shape[2]) / error for cause in causes]
    if max(shares, default=0.0) > _EXPLAINS:
        return f"The likeliest cause is {causes[int(np.argmax(shares))].text}"
    if recurs:
        return missing
    return (
        "The cause may be a variable that was not measured, a term that the library lacks, or random forcing. "
        "Add the terms, inputs or variables that may be missing, and check the times and any filter."
    )


def _mechanical_causes(account: Account, forcing: Forcing) -> Iterator[Cause]:
    """What a model that is built on an energy cannot express."""
    shooting, states = account.estimate.shooting, account.estimate.point.states
    structure, rows = shooting.flow.family.structure, account.link_rows
    if not any(line.kind == "energy" for table in structure.tables for line in table.lines):
        return
    half, steps = len(structure.variables.positions), shooting.record.steps
    rates = (states[rows - 1] - states[rows - 2] + states[rows + 1] - states[rows]) / shooting.scale
    rates /= (steps[rows - 2] + steps[rows])[:, None]
    on_momenta = np.eye(2 * half)[:, half : 2 * half]
    if len(on_momenta) != states.shape[1]:
        return
    friction = on_momenta * rates[:, None, :half]
    if forcing.explained_by(friction)[1].sum() < 0:
        yield Cause("damping, which no energy can hold. Offer friction terms with forces=, or use SINDy.", friction)
    if half > 1 and not shooting.flow.family.mass:
        found = "Positions alone are fitted with unit masses" if structure.variables.velocities else None
        yield Cause(
            f"unequal masses. {found or 'A Hamiltonian needs momenta, not velocities'}, so use LagrangianSINDy.",
            on_momenta * rates[:, None, half:],
        )


def _drive(account: Account, forcing: Forcing) -> Cause:
    """A sinusoid at the peak of the error's spectrum, in the longest stretch."""
    record, state = account.estimate.shooting.record, int(account.shares.argmax())
    times, labels = record.times[account.link_rows], record.labels[account.link_rows]
    own = labels == np.bincount(labels).argmax()
    even, step = np.linspace(times[own][0], times[own][-1], max(own.sum(), 2), retstep=True)
    spectrum = np.fft.rfft(np.interp(even, times[own], forcing.rates[own, state]), _OVERSAMPLING * len(even))
    frequency = max(int(np.abs(spectrum).argmax()), 1) / (_OVERSAMPLING * len(even) * (step or 1.0))
    rates = np.zeros((*forcing.pulls.shape, 2))
    rates[:, state] = np.column_stack([wave(2 * np.pi * frequency * times) for wave in (np.sin, np.cos)])
    return Cause(
        f"a drive, or a variable that was not measured, with a period of about {1 / frequency:.3g}. "
        "Give it as an input, or offer terms in t.",
        rates,
    )
