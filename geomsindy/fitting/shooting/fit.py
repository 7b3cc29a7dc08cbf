"""Fit a library to trajectories."""

from dataclasses import replace
from functools import partial

import numpy as np

from geomsindy.arrays import Floats, Mask
from geomsindy.data import TrajectoryData
from geomsindy.fitting.doubts import Doubts
from geomsindy.fitting.equation_error.reduction import Snapshots, require_finite_features
from geomsindy.fitting.family import ModelFamily
from geomsindy.fitting.identifiability import check_constants
from geomsindy.fitting.outcome import Fit
from geomsindy.fitting.recording.comparison import best_reading
from geomsindy.fitting.recording.history import after_unknown_inputs
from geomsindy.fitting.recording.repeats import measured_only
from geomsindy.fitting.recording.sparse_columns import with_sparse_columns
from geomsindy.fitting.settings import ALTERNATIVE_REACH, Prior, Settings
from geomsindy.fitting.shooting.account import Account
from geomsindy.fitting.shooting.description import describe
from geomsindy.fitting.shooting.estimate import Estimate
from geomsindy.fitting.shooting.flow_map import flow_map_of
from geomsindy.fitting.shooting.free_run import FreeRun, follower_without_a_term
from geomsindy.fitting.shooting.pinned import PINNED_TOLERANCE, on_pinned_pairs, unweighted
from geomsindy.fitting.shooting.pricing import parsimonious_cost
from geomsindy.fitting.shooting.problem import Shooting
from geomsindy.fitting.shooting.record import Record
from geomsindy.fitting.shooting.review import (
    check_orbit,
    check_sampling,
    check_start_bounds,
    check_starts,
    report_replacement,
)
from geomsindy.fitting.shooting.search import search
from geomsindy.fitting.shooting.settling import settle, start_estimate
from geomsindy.fitting.shooting.smoothing import FirstGuess, smooth
from geomsindy.fitting.shooting.stepping import stepping_of
from geomsindy.fitting.shooting.workload import thinned
from geomsindy.fitting.within_bounds import check_bounds
from geomsindy.progress import progress
from geomsindy.regression.selection import neighbouring_supports
from geomsindy.regression.thresholding import sequential_threshold
from geomsindy.structures.base import require_solvable

_FINAL_TOLERANCE, _FINAL_ITERATIONS = 1e-3, 40
_MOST_SUBSTEPS = 10_000
# A model that misses this share of a rate will not follow the data for the loss of a term.
_MOST_ERROR = 0.5


def fit_flow(family: ModelFamily, data: TrajectoryData, settings: Settings, prior: Prior) -> Fit:
    """The sparse coefficients whose flow best follows `data`."""
    doubts = Doubts(family)
    if settings.tableau is None:
        data = measured_only(data, family.output_names, family.drive_names, doubts)
    shooting, guess = _prepare(family, data, settings, prior)
    check_starts(shooting, guess, doubts)
    with progress("Fitting trajectories", 3, settings.verbose) as advance:
        best = search(shooting, guess, advance)
        if not shooting.pinned:
            best = with_sparse_columns(best, shooting, guess)
        if best and not (shooting.pinned or best.is_large_and_exact):
            again = partial(_search_again, shooting, guess)
            best = best_reading(after_unknown_inputs(best, again), again, data.inputs, doubts)
        if best is None:
            raise ValueError(
                "Every model that the data suggests blows up between its samples. Sample more finely, check the "
                "times and any fixed coefficients, or remove terms that are nearly singular on the data."
            )
        chosen, run = _choose(best, settings, doubts)
        noise = float((chosen.noise.effective / chosen.shooting.record.spread).min())
        check_constants(family, prior.constants, chosen.point, noise, doubts)
        check_start_bounds(chosen, doubts)
        final = _polish(chosen, settings)
        if settings.threshold is not None:
            final = _threshold(final, settings, doubts)
        if family.bounds and (candidates := final.candidates):
            check_bounds(
                family, candidates.columns, candidates.regression, final.costs, final.point.coefficients, doubts
            )
        final = replace(final, converged=final.converged and chosen.converged)
    fit = describe(final, doubts, run if final.point is chosen.point else None)
    return replace(fit, alternatives=partial(_alternatives, final))


def _prepare(
    family: ModelFamily, data: TrajectoryData, settings: Settings, prior: Prior
) -> tuple[Shooting, FirstGuess]:
    """The shooting problem, as yet with no weights and no cuts, and a first estimate of the states."""
    if settings.threshold is not None:
        require_solvable(family.size)
    record, cap = Record.of(data, family.drive_names, family.dimension), settings.longest_substep or np.inf
    record = replace(record, known=int((~np.isnan(prior.starts.known)).sum(axis=1).min()))
    if not len(record.stretches.first):
        raise ValueError(
            f"No run holds more than {record.dimension} measurements, which only fix its start, so the data says "
            "nothing about the motion. Give longer runs, or fewer missing values."
        )
    if record.typical_step > _MOST_SUBSTEPS * cap:
        raise ValueError(
            f"integrator_timestep={cap:g} cuts a step of {record.typical_step:g} into more than {_MOST_SUBSTEPS:,} "
            "substeps. Raise it, or leave it out to have the substeps chosen."
        )
    guess = smooth(record, family.structure.variables)
    if settings.tableau is None:
        record, guess = thinned(family, record, guess)
    if prior.model is not None:
        guess = guess._replace(model=prior.model)
    elif (np.isnan(prior.constants.guess) | bool(family.size)).any() and not (
        family.structure.variables.hidden or family.mass
    ):
        from geomsindy.fitting.forms.first_values import first_values

        guess = guess._replace(model=first_values(family, record, guess, prior.constants))
    shooting = Shooting(
        flow_map_of(family),
        record,
        guess.scale,
        record.stretches,
        record.values,
        stepping_of(False),
        cap,
        cap,
        guess.samples_per_time_scale,
        prior.constants,
        prior.starts,
    )
    if settings.tableau is not None:
        shooting, guess = on_pinned_pairs(shooting, guess, settings)
    if not (family.structure.variables.hidden or family.constant_names or family.delayed):
        record = shooting.record
        states = shooting.with_readings(guess.states, record.observed)
        require_finite_features(family, Snapshots(states.T, None, list(record.drives[:, :, 0].T)))
    return shooting, guess


def _search_again(shooting: Shooting, guess: FirstGuess, record: Record) -> Estimate | None:
    if record.values is not shooting.record.values:
        guess = smooth(record, shooting.flow.family.structure.variables)._replace(model=guess.model)
    return search(replace(shooting, record=record), guess, lambda amount: None)


def _choose(best: Estimate, settings: Settings, doubts: Doubts) -> tuple[Estimate, FreeRun]:
    """The automatic choice of terms and its free run. The doubts about it are added."""
    run, automatic = FreeRun(best), settings.threshold is None
    check_sampling(best, doubts)
    nearly_right = automatic and run.escapes and 0 < Account(best).shares.max() < _MOST_ERROR
    if nearly_right and (follower := follower_without_a_term(best)):
        report_replacement(best, follower, doubts)
        check_orbit(follower, run := FreeRun(follower), doubts)
        return follower, run
    check_orbit(best, run, doubts)
    if automatic and not best.is_large_and_exact and (candidates := best.candidates):
        columns = candidates.columns
        doubts.check_margin(columns, candidates.regression, parsimonious_cost(best)[columns], best.support[columns])
    return best, run


def _polish(estimate: Estimate, settings: Settings) -> Estimate:
    """Converge fully."""
    if estimate.is_large_and_exact:
        return estimate
    if (estimate.noise.level < estimate.noise.floor).all() and not estimate.shooting.pinned:
        noise, point = estimate.noise.below_the_floor(), estimate.point
        shooting = estimate.shooting
        if shooting.forcing is not None and estimate.forcing and not estimate.forcing.evidence:
            # The least forcing is a share of the noise.
            shrinks = np.exp(np.log(noise.effective / estimate.noise.effective).mean())
            shooting = replace(shooting, forcing=shooting.forcing * shrinks**2)
        closer = start_estimate(shooting, noise, estimate.integrator, point.parameters, point.states)
        if closer and closer.is_exact:  # What is left is rounding, in which steps need not converge.
            return replace(closer.minimised(iterations=1, solver=settings.solver), converged=True)
        estimate = closer or estimate
    return _converge(unweighted(estimate) if estimate.shooting.pinned else estimate, settings)


def _converge(estimate: Estimate, settings: Settings) -> Estimate:
    tolerance = PINNED_TOLERANCE if estimate.shooting.pinned else _FINAL_TOLERANCE
    return estimate.minimised(tolerance, _FINAL_ITERATIONS, settings.solver)


def _threshold(automatic: Estimate, settings: Settings, doubts: Doubts) -> Estimate:
    """Sequential thresholding. Each refit starts from the automatic model, which is in the right basin."""
    assert settings.threshold is not None
    latest = automatic

    def refit(support: Mask) -> Floats:
        nonlocal latest
        starts = (automatic.refit(start.point.coefficients, support, 0) for start in (automatic, latest))
        begun = min(filter(None, starts), key=lambda estimate: estimate.point.misfit, default=None)
        if begun is None:
            raise ValueError(
                f"The terms that threshold={settings.threshold} keeps give a model that blows up on the data. "
                "Lower the threshold, or leave it out."
            )
        latest = _converge(_with_own_forcing(begun), settings)
        return latest.point.coefficients

    everything = np.ones_like(automatic.support)
    coefficients, settled = sequential_threshold(
        refit,
        everything,
        automatic.shooting.flow.family.limits(settings.threshold),
        settings.nloops,
        automatic.point.bounds,
    )
    doubts.check_threshold(
        np.flatnonzero(everything), automatic.point.coefficients, coefficients, settled, settings.nloops
    )
    return latest


def _alternatives(estimate: Estimate) -> list[Fit]:
    if (candidates := estimate.candidates) is None:
        return []
    found, costs, own = [], estimate.costs[candidates.columns], estimate.support[candidates.columns]
    for support in map(candidates.spread, neighbouring_supports(candidates.regression, costs, own, ALTERNATIVE_REACH)):
        # A model that lacks a true term is far from this one, where no single start is reliable.
        further = [estimate.point.coefficients, np.zeros(len(support))] if (estimate.support & ~support).any() else []
        starts = [candidates.solve(support), *further]
        begun = filter(None, (estimate.refit(start, support, 0) for start in starts))
        if rivals := [_with_own_forcing(each).minimised() for each in begun]:
            found.append(describe(min(rivals, key=lambda rival: rival.deviance)))
    return found


def _with_own_forcing(estimate: Estimate) -> Estimate:
    """A model that lacks a term needs more forcing than the one that it was made from."""
    forced = estimate.reweighted(estimate.noise) if estimate.forcing and estimate.forcing.evidence else None
    return settle(forced) if forced else estimate
