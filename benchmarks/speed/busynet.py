"""BuSyNet on eccentric Kepler orbits in the plane: the default beside the network and the paper's recipe."""

import warnings

import geomsindy as gs
from benchmarks.busynet.systems import KEPLER_2D
from benchmarks.speed.timing import format_ratio, format_time, print_table, timed

TARGET = 1e-6
SETTINGS = {
    "Paper's recipe": {"training": "paper"},
    '`training="network"`': {"training": "network"},
    "Default": {},
}


def run():
    data, held_out, outcomes = KEPLER_2D.training_data(), KEPLER_2D.held_out(16), {}
    for name, settings in SETTINGS.items():
        method = gs.BuSyNet(KEPLER_2D.parameters, **settings)
        with warnings.catch_warnings():
            # The paper's recipe ends far from a usable encoder, and says so.
            warnings.simplefilter("ignore" if method.training == "paper" else "error", gs.IdentificationWarning)
            seconds, result = timed(lambda method=method: gs.identify(data, method, verbose=False))
            outcomes[name] = seconds, KEPLER_2D.forecast_errors(result, held_out).mean()
        if method.training != "paper" and not outcomes[name][1] < TARGET:
            raise RuntimeError(f"{name} reached only {outcomes[name][1]:.1e}.")
    recipe = outcomes["Paper's recipe"][0]
    rows = [(name, format_time(t), format_ratio(recipe, t), f"{error:.1e}") for name, (t, error) in outcomes.items()]
    header = ["Training", "Time", "Against the paper's recipe", "Held-out MSE/variance, 25 periods"]
    print_table("BuSyNet on 25 eccentric Kepler orbits", header, rows)


if __name__ == "__main__":
    run()
