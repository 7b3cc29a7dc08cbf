"""Calibration of two measured rigs. Run ``python -m benchmarks.recovery.rigs TANKS_CSV EMPS_MAT``.

Both are published at nonlinearbenchmark.org: the cascaded tanks by Schoukens, Mattsson, Wigren and Noël, with the
columns uEst, uVal, yEst and yVal, and the EMPS positioning stage by Janot, Gautier and Brunot.
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy.io import loadmat

import geomsindy as gs


def tanks_model(power: str) -> gs.ODESystem:
    """The pump has a dead band. Both tanks overflow at 10, the upper one partly into the lower one."""
    drained, spilt = f"max(upper, 0)**{power}", "max(upper - 10, 0)"
    equations = {
        "upper": f"pump*u - dead - drain*{drained} - {spilt}/2",
        "lower": f"inflow*{drained} + spill*{spilt} - outflow*sqrt(max(lower, 0)) - max(lower + offset - 10, 0)/2",
    }
    constants = dict.fromkeys(["pump", "drain", "inflow", "outflow"], 0.05) | {"dead": 0, "spill": 0.2, "offset": 0}
    return gs.ODESystem(equations, inputs=["u"], constants=constants | ({"n": 0.5} if power == "n" else {}))


STAGE = gs.ODESystem(
    {"q": "v", "v": "(F - viscous*v - dry*sign(v) - offset)/mass"},
    inputs=["F"],
    constants={"mass": 50.0, "viscous": 100.0, "dry": 10.0, "offset": 0.0},
)
AUTHORS_STAGE = {"mass": 95.11, "viscous": 203.5, "dry": 20.39, "offset": -3.165}


def tanks(path: str) -> None:
    table = pd.read_csv(path)
    estimation, validation = (
        gs.TrajectoryData.from_series(table[f"y{part}"].to_numpy(), 4.0, names=["y"], inputs={"u": table[f"u{part}"]})
        for part in ("Est", "Val")
    )
    for power in ("0.5", "n"):
        begun, outputs = time.perf_counter(), {"y": "min(lower + offset, 10)"}
        method = gs.Calibration(tanks_model(power), outputs=outputs, starts={"upper": gs.Unknown(5)})
        result = gs.identify(estimation, method)
        print(result, f"\nFitted in {time.perf_counter() - begun:.2f} s.")
        for name, data in (("Estimation", estimation), ("Validation", validation)):
            # Both runs begin at the start that was fitted to the estimation record.
            lower = result.simulate(result.starts, data.times, inputs=data.inputs)[0, :, 1]
            miss = np.minimum(lower + result.constants["offset"], 10) - data.states[:, 0]
            print(f"{name} record, simulated freely: {np.sqrt(np.mean(miss**2)):.3f} V rms")


def stage(path: str) -> None:
    record = loadmat(path, squeeze_me=True)
    data = gs.TrajectoryData.from_series(
        record["qm"], record["t"], names=["q"], inputs={"F": record["gtau"] * record["vir"]}
    )
    begun = time.perf_counter()
    result = gs.identify(data, gs.Calibration(STAGE))
    print(result, f"\nFitted in {time.perf_counter() - begun:.2f} s.")
    print(
        "From the authors' values:",
        {name: f"{result.constants[name] / value - 1:+.1%}" for name, value in AUTHORS_STAGE.items()},
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tanks")
    parser.add_argument("stage")
    paths = parser.parse_args()
    tanks(paths.tanks)
    stage(paths.stage)
