"""The smaller calls of daily use, beside PySINDy's where it has them."""

import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pysindy

import geomsindy as gs
from benchmarks.speed.fitting import THRESHOLD, snapshots
from benchmarks.speed.timing import first_and_warm, format_ratio, format_time, print_table


def row(title: str, ours: Callable, theirs: Callable | None = None) -> list[str]:
    first, warm, found = first_and_warm(ours, 0.3)
    if theirs is None:
        return [title, "", format_time(first), format_time(warm), ""]
    _, peer, expected = first_and_warm(theirs, 0.3)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-8)
    return [title, format_time(peer), format_time(first), format_time(warm), format_ratio(peer, warm)]


def rows(count: int, path: Path) -> Iterator[list[str]]:
    x, xdot = snapshots("Lorenz-96", 6, count)
    basis, library = gs.CompoundBasis(polyorder=3), pysindy.PolynomialLibrary(3).fit(x)
    peer = pysindy.SINDy(pysindy.STLSQ(threshold=THRESHOLD, alpha=0.0), library).fit(x, t=0.02, x_dot=xdot)
    data = gs.TrainingData(x, xdot, axis=0)
    result = gs.identify(data, gs.SINDy(basis, threshold=THRESHOLD))
    frame = pd.DataFrame(x, columns=list("abcdef")).assign(time=0.02 * np.arange(count))
    size = f"{count:,} samples"
    yield row(f"`evaluate`, 84 terms, {size}", lambda: gs.evaluate(x, basis, axis=0), lambda: library.transform(x))
    yield row(f"`predict`, {size}", lambda: result.predict(x), lambda: peer.predict(x))
    yield row(f"`from_frame`, {size}", lambda: gs.TrajectoryData.from_frame(frame, time="time"))
    yield row(f"`HamiltonianSINDy` on derivatives, 83 terms, {size}", hamiltonian_fit(count))
    if count <= 1000:
        yield row("`rhs`, one state", lambda: result.rhs(0.0, x[0]), lambda: peer.predict(x[:1])[0])
        yield row("`jacobian`, one state", lambda: result.jacobian(0.0, x[0]))
        yield row("`print`", lambda: str(result))
        yield row("A fit and its `alternatives`", lambda: gs.identify(data, gs.SINDy(basis)).alternatives)
        yield row("`save`", lambda: gs.save(result, path))
        yield row("`load`", lambda: gs.load(path))
        yield row("Pickling and unpickling", lambda: pickle.loads(pickle.dumps(result)))


def hamiltonian_fit(count: int) -> Callable:
    system = gs.HamiltonianSystem("(u**2 + v**2 + w**2)/2 + x**2 + y**2 + z**2 + x*y*z", list("xyz"), list("uvw"))
    x = np.random.default_rng(0).standard_normal((6, count))
    xdot = system.predict(x)
    return lambda: gs.identify(gs.TrainingData(x, xdot), gs.HamiltonianSINDy(polyorder=3))


def run() -> None:
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
        lines = (line for count in (1000, 200_000) for line in rows(count, Path(folder) / "model.json"))
        print_table("Other calls", ["Call", "PySINDy", "First call", "Warm", "Gain"], lines)


if __name__ == "__main__":
    run()
