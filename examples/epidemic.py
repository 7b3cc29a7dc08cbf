"""An epidemic's rates, and the number of people who were never infected, from counts of the infected alone."""

import numpy as np

import geomsindy as gs


def main():
    sir = gs.ODESystem({"S": "-b*S*I", "I": "b*S*I - g*I"}, constants={"b": 2.2e-3, "g": 0.45})
    days = np.arange(0, 14.5, 0.5)
    infected = np.round(sir.simulate([762, 3], days)[:, 1] + np.random.default_rng(0).normal(0, 4, len(days)))

    # The guesses are four times off, and nobody counted the susceptible.
    data = gs.TrajectoryData.from_series(infected, days, names=["I"])
    result = gs.identify(data, gs.Calibration(sir.with_constants(b=5e-4, g=1.8), starts={"S": 762}))
    print(result)

    spared = [model.simulate(result.starts, [0, 100])[0, -1, 0] for model in result.sample(200)]
    print(f"Never infected: {np.mean(spared):.1f} ± {np.std(spared):.1f} of 762.")
    return result


if __name__ == "__main__":
    main()
