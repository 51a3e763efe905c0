"""A planned study's power against its size."""

from collections.abc import Sequence

import numpy as np
from matplotlib import ticker

from covstats.render.figure import GREY, PALETTE, Figure, new_figure


def power_plot(
    totals: np.ndarray, powers: np.ndarray, planned: tuple[int, float], notes: Sequence[str]
) -> Figure:
    figure = new_figure("Power by the size of the study", 5, 3.3, notes)
    axes, (n, power) = figure.subplots(), planned
    axes.plot([0, n, n], [power, power, 0], color=GREY, linestyle="--", linewidth=0.8)
    axes.plot(totals, powers, color=PALETTE[0])
    axes.set(xlim=(0, None), ylim=(0, 1), xlabel="Patients in both groups", ylabel="Power")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    return figure
