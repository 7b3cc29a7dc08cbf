"""The default fit to a measured double pendulum. Run ``python -m benchmarks.recovery.double_pendulum TABLE_CSV``.

The data is from Kaheman, Fasel, Bramburger, Strom, Kutz and Brunton, arXiv:2205.06231, published at
github.com/dynamicslab/MultiArm-Pendulum. The script needs it as a table with the columns segment, validation, t, theta1
and theta2.
"""

import argparse
import time

import numpy as np
import pandas as pd

import geomsindy as gs


def angles_of(rows: pd.DataFrame) -> gs.TrajectoryData:
    options = {"columns": ["theta1", "theta2"], "names": ["a", "b"], "angles": ["a", "b"], "second_order": True}
    return gs.TrajectoryData.from_frame(rows, time="t", run="segment", **options)


def main(path: str) -> None:
    frame = pd.read_csv(path)
    training, validation = (angles_of(frame[frame.validation == part]) for part in (0, 1))
    began, used = time.perf_counter(), time.process_time()
    result = gs.identify(training, gs.LagrangianSINDy(forces=gs.CustomBasis(["a_dot", "b_dot"])))
    print(f"{result}\n\nFitted in {time.perf_counter() - began:.1f} s, and {time.process_time() - used:.1f} s of CPU.")
    scored = result.forecast(validation, horizon=2.0, lead=0.2).to_frame()
    first = scored[scored.groupby(["run", "variable"]).cumcount() < 2.0 / np.median(np.diff(validation.times))]
    errors = np.sqrt((first.residual**2).groupby(first.run).mean())
    print(f"The rms error of a forecast over 2 s, by segment: {errors.round(5).tolist()}, median {errors.median():.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    main(parser.parse_args().table)
