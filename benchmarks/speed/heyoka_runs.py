"""heyoka at its best: fast-math code without compact mode, its own N-body model, and the lowest order that suffices."""

import copy
import math

import heyoka as hy
import numpy as np

from geomsindy.threads import map_threads, thread_count

# Otherwise a first call would find the machine code of an earlier run.
hy.llvm_state.set_diskcache_enabled(False)

ORDERS = range(7, 21)


class Equations:
    """A geomsindy model in heyoka's terms."""

    def __init__(self, model):
        self.system = [(hy.expression(name), hy.from_sympy(side)) for name, side in model.equations.items()]
        self.order, self.scale = np.arange(len(model.names)), 1.0

    def to_heyoka(self, states):
        return (states / self.scale)[..., self.order]

    def from_heyoka(self, states):
        return states[..., np.argsort(self.order)] * self.scale


class Gravity(Equations):
    """heyoka's hand-tuned N-body model, whose state is each body's position and velocity in turn."""

    def __init__(self, masses, G):
        count = len(masses)
        self.system = hy.model.nbody(count, masses=list(masses), Gconst=G)
        self.order = np.arange(6 * count).reshape(2, count, 3).transpose(1, 0, 2).ravel()
        self.scale = np.concatenate([np.ones(3 * count), np.repeat(masses, 3)])


def _settings(order, compact):
    # heyoka's tolerance acts only through the order, which is ceil(1 - ln(tol)/2).
    return {"tol": math.exp(3 - 2 * order), "fast_math": True, "compact_mode": compact}


def single_run(equations, start, times, order, compact=False):
    """A function that integrates one start, and compiles at its first call."""
    compiled = []

    def run():
        state = equations.to_heyoka(start)
        if not compiled:
            compiled.append(hy.taylor_adaptive(equations.system, state, **_settings(order, compact)))
        integrator = compiled[0]
        integrator.time, integrator.state[:] = times[0], state
        return equations.from_heyoka(integrator.propagate_grid(times)[-1])

    return run


def batch_run(equations, starts, times, order, size):
    """A function that integrates batches of `size` starts on all cores, and compiles at its first call."""
    compiled = []
    batches = equations.to_heyoka(starts).reshape(-1, size, starts.shape[1]).transpose(0, 2, 1)
    grid = np.repeat(times[:, None], size, axis=1)

    def run_share(thread):
        integrator, results = compiled[thread], []
        for batch in np.array_split(batches, len(compiled))[thread]:
            integrator.set_time(times[0])
            integrator.state[:] = batch
            results.append(integrator.propagate_grid(grid)[-1].transpose(2, 0, 1))
        return np.concatenate(results)

    def run():
        if not compiled:
            integrator = hy.taylor_adaptive_batch(equations.system, batches[0].copy(), **_settings(order, False))
            compiled.extend(copy.deepcopy(integrator) for _ in range(thread_count()))
        return equations.from_heyoka(np.concatenate(list(map_threads(run_share, range(len(compiled))))))

    return run


def batch_sizes():
    """The recommended size, and twice that, which often is faster."""
    return hy.recommended_simd_size(), 2 * hy.recommended_simd_size()


def forget_code():
    """Make the next first call compile."""
    hy.llvm_state.clear_memcache()
