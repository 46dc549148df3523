"""Bach, Heckerman and Horvitz's figures for Gaussian populations."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from costspan.theory import GaussianMixture, Population, extreme, gaussian

POPULATIONS = {
    "wider positives": Population(
        gaussian([1, 0.5], [[2, 0.3], [0.3, 1]]), gaussian([0, 0], np.diag([1, 0.5])), 0.4
    ),
    "crossed covariances": Population(
        gaussian([1.5, 1.5], np.diag([3, 0.2])), gaussian([0, 0], np.diag([0.2, 3]))
    ),
    "mixtures": Population(
        GaussianMixture([[1, 0.5], [2, -1]], [[[2, 0.3], [0.3, 1]], np.eye(2) / 2], [0.3, 0.7]),
        GaussianMixture([[0, 0], [-1, 1]], [np.diag([1, 0.5]), np.diag([0.4, 1.2])], [0.6, 0.4]),
        0.4,
    ),
}


def population_figure(path: Path) -> None:
    asymmetries = 1 / (1 + np.exp(np.linspace(7, -7, 141)))
    figure = Figure(figsize=(12, 7), layout="constrained")
    for (top, bottom), (name, population) in zip(
        figure.subplots(2, 3).T, POPULATIONS.items(), strict=True
    ):
        w, b = population.classifier(0.5, "erf")
        top.plot(
            *np.transpose([population.rates(w, b + s) for s in np.linspace(-15, 15, 200)]),
            "k:",
            label="intercept varied",
        )
        for loss in ("square", "erf"):
            ends = ", ".join(f"{extreme(population, loss, end).A:.2f}" for end in (0, 1))
            top.plot(*population.roc(asymmetries, loss), label=f"{loss} loss (A = {ends})")
            bottom.plot(asymmetries, [population.testing_asymmetry(a, loss) for a in asymmetries])
        bottom.plot([0, 1], [0, 1], "k:")
        top.set(title=name, xlabel="false positive rate", ylabel="true positive rate")
        bottom.set(xlabel="training asymmetry", ylabel="testing asymmetry")
        top.legend(fontsize="small", loc="lower right")
    figure.savefig(path, dpi=80)
