"""Fits to grids beside PySINDy's weak form, and the time and memory of a large grid in a file."""

import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pysindy as ps

import geomsindy as gs
from benchmarks.fields import cases
from benchmarks.speed.timing import first_and_warm, format_ratio, format_time, print_table, timed


def peer(data, basis, domains):
    """PySINDy's weak form with the same terms, on so many subdomains."""
    grid = np.stack(np.meshgrid(*data.space.values(), data.times, indexing="ij"), axis=-1)
    library = ps.WeakPDELibrary(
        ps.PolynomialLibrary(basis.polyorder, include_bias=False), basis.order, grid, include_bias=True, K=domains
    )
    values = np.stack([np.moveaxis(field, 0, -1) for field in data.fields.values()], axis=-1)
    with warnings.catch_warnings(action="ignore"):
        return ps.SINDy(ps.STLSQ(threshold=0.05), library).fit(values, t=data.times)


def beside_the_peer(case, noise, domains):
    data, method = case().data(noise), gs.SINDy(case().basis)
    first, warm, result = first_and_warm(lambda: gs.identify(data, method))
    theirs = timed(lambda: peer(data, method.basis, domains))[0]
    sizes = " × ".join(map(str, data.shape)), len(result.terms), f"{noise:.0%}", domains
    return case.__name__, *sizes, *map(format_time, (theirs, first, warm)), format_ratio(theirs, warm)


def from_a_file(count, folder):
    """Advection and diffusion of random waves with 10% noise, on `count` frames of 256 × 256 points."""
    t, x, random = np.linspace(0, 0.002 * count, count), np.arange(256) * (2 * np.pi / 256), np.random.default_rng(0)
    a, b = np.fft.fftfreq(256, 1 / 256)[:, None], np.arange(129)
    start = np.fft.rfft2(cases.random_field((256, 256), 6, 0))
    u = np.lib.format.open_memmap(Path(folder) / f"{count}.npy", "w+", np.float32, (count, 256, 256))
    for frame, now in zip(u, t, strict=True):
        frame[:] = np.fft.irfft2(start * np.exp(now * (-0.01 * (a * a + b * b) - 1j * a)))
        frame += 0.1 * random.standard_normal(frame.shape, np.float32)
    tracemalloc.start()
    before = time.perf_counter()
    result = gs.identify(gs.GridData({"u": u}, t, space={"x": x, "y": x}), gs.SINDy(gs.DerivativeBasis()))
    seconds, peak = time.perf_counter() - before, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{count:,} × 256 × 256", format_time(seconds), f"{peak / 1e6:.0f} MB", str(result).splitlines()[0]


def run():
    """Print both tables."""
    fits = [(case, noise, 100) for case in (cases.fisher, cases.kuramoto, cases.spiral) for noise in (0.1, 0)]
    header = ["Equation", "Grid", "Terms", "Noise", "Subdomains", "PySINDy", "First call", "Warm", "Gain"]
    print_table("Fields", header, (beside_the_peer(*fit) for fit in [*fits, (cases.fisher, 0.1, 1000)]))
    with tempfile.TemporaryDirectory() as folder:
        rows = (from_a_file(count, folder) for count in (250, 1000))
        print_table("A memory-mapped grid", ["Grid", "Time", "Memory", "Result"], rows)
