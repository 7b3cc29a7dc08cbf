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

# The upper tank is full at the level 1 in its own unit, and then spills, partly into the lower one.
TANKS = gs.ODESystem(
    {
        "upper": "pump*u - drain*sqrt(max(upper, 0)) - 2*max(upper - 1, 0)",
        "lower": "inflow*sqrt(max(upper, 0)) + spill*max(upper - 1, 0) - outflow*sqrt(max(lower, 0))"
        " - 2*max(lower + offset - 10, 0)",
    },
    inputs=["u"],
    constants={"pump": 0.005, "drain": 0.015, "inflow": 0.15, "outflow": 0.05, "spill": 5.0, "offset": 0.0},
)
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
    begun = time.perf_counter()
    method = gs.Calibration(TANKS, outputs={"y": "lower + offset"}, starts={"upper": gs.Unknown(0.5)})
    result = gs.identify(estimation, method)
    print(result, f"\nFitted in {time.perf_counter() - begun:.2f} s.")
    run = result.simulate(result.starts, validation.times, inputs=validation.inputs)
    miss = run[0, :, 1] + result.constants["offset"] - validation.states[:, 0]
    print(f"Validation record, from the start of the estimation record: {np.sqrt(np.mean(miss**2)):.3f} V rms")
    print(f"From a start fitted to its first 50 samples: {result.forecast(validation, lead=200).rms['y']:.3f} V rms")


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
