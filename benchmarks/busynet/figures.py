"""The paper's Figures 2 to 4. Each takes the set-up and the outcomes of the oscillator and of Kepler 2D."""

import numpy as np
from matplotlib.figure import Figure


def _panels(rows, height):
    figure = Figure(figsize=(9, height), layout="constrained")
    return figure, figure.subplots(rows, 2)


def _legend(figure, axes):
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False, fontsize=9)


def energies(studies):
    """Figure 2, on a logarithmic axis, since the methods differ by many orders."""
    figure, panels = _panels(1, 3.4)
    for axes, (setup, outcomes) in zip(panels, studies, strict=True):
        times = setup.test_run()[0] / setup.period
        for name, outcome in outcomes.items():
            energy = setup.energy(*outcome.forecast.T) if outcome.own_energy is None else outcome.own_energy
            axes.semilogy(times, np.maximum(np.abs(energy - energy.mean()), 1e-17), lw=0.8, label=name)
        axes.set(title=setup.title, xlabel="periods", ylabel="|Ĥ − mean|")
    _legend(figure, panels[0])
    return figure


def forecasts(studies):
    """Figure 3 for the last period, above the error of the whole forecast."""
    figure, panels = _panels(2, 6)
    for (top, bottom), (setup, outcomes) in zip(panels.T, studies, strict=True):
        times, truth = setup.test_run()
        times, polar = times / setup.period, bool(setup.system.angles)
        last = times >= setup.periods - 1

        def curve(states, times=times[last], polar=polar):
            first, second = states.T[:2]
            return (first * np.cos(second), first * np.sin(second)) if polar else (times, first)

        top.plot(*curve(truth[last]), color="0.8", lw=6, label="Truth")
        for name, outcome in outcomes.items():
            top.plot(*curve(outcome.forecast[last]), lw=1, label=name)
            bottom.semilogy(times[1:], np.linalg.norm(outcome.forecast - truth, axis=1)[1:] + 1e-17, lw=0.8)
        top.set(
            title=f"{setup.title}: the last period", xlabel="x" if polar else "periods", ylabel="y" if polar else "q"
        )
        top.set_aspect("equal" if polar else "auto", adjustable="datalim")
        bottom.set(xlabel="periods", ylabel="distance from the true state")
    _legend(figure, panels[0, 0])
    return figure


def latent(studies):
    """Figure 4: the actions and angles of the true states."""
    figure, panels = _panels(2, 4.6)
    for (top, bottom), (setup, outcomes) in zip(panels.T, studies, strict=True):
        times, truth = setup.test_run()
        actions, angles = outcomes["BuSyNet"].result.encode(truth)
        for pair in range(actions.shape[1]):
            top.plot(times / setup.period, actions[:, pair], color=f"C{pair}", label=f"I{pair}")
            if actions[:, pair].mean() > 1e-12:  # A pair at rest has no angle.
                bottom.plot(times / setup.period, angles[:, pair] % (2 * np.pi), ".", color=f"C{pair}", ms=1.5)
        for axes in (top, bottom):
            axes.axvspan(0, setup.span / setup.period, color="0.92", zorder=0)
        top.set(title=f"{setup.title} (training data shaded)", ylabel="action, J s", ylim=(-0.05, 0.65))
        top.legend(loc="center right")
        bottom.set(xlabel="periods", ylabel="angle mod 2π")
    return figure
