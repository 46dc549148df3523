"""Other readings of what Liu and Zhou leave unsaid, at the interval 5 to 15."""

from pathlib import Path

import numpy as np
from scipy import stats
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from costspan import CISVM, CODIS, CSSVM
from studies import data, harness
from studies.fits import SharedFits
from studies.harness import errors, mean_and_margin, table

WIDTHS = np.array([0.1, 0.5, 1, 2, 10])
READINGS = {
    "ours: exp(-d²/σ), numbers standardised": {},
    "exp(-d²/2σ)": {"gamma": lambda sigma: 1 / (2 * sigma)},
    "exp(-d²/2σ²)": {"gamma": lambda sigma: 1 / (2 * sigma**2)},
    "exp(-σ·d²)": {"gamma": lambda sigma: sigma},
    "indicators standardised too": {"scaler": StandardScaler},
    "features scaled to [0, 1]": {"scaler": MinMaxScaler},
    "features unscaled": {"raw": True},
    "CODIS draws costs for negatives too": {"fp_cost": stats.uniform(5, 10)},
}
METHODS = ["SVM", "flag-all", "CSMEAN", "CISVM", "CODIS"]


def reading_task(reading: str, name: str, folder: Path | None, seed: int) -> list[float]:
    dataset, change = data.load(name, folder), READINGS[reading]
    scaler = change["scaler"]() if "scaler" in change else None
    split = dataset.hold_out(
        dataset.second, dataset.balanced_subset(200, seed), seed, scaler, "raw" in change
    )
    sigma = WIDTHS * 2 * split[0].var(axis=0).sum()
    fits = SharedFits(split, seed, gamma=change["gamma"](sigma) if "gamma" in change else None)
    codis = CODIS(fn_cost=stats.uniform(5, 10), fp_cost=change.get("fp_cost", 1), **fits.settings)
    flag_all = errors(fits.y_test, np.ones_like(fits.y_test))
    found = [
        fits.cost_blind(10),
        flag_all,
        fits.errors(CSSVM, 10, 10),
        fits.errors(CISVM, 15, 10),
        fits.of(codis),
    ]
    return np.dot(found, [10, 1]).tolist()


def main() -> None:
    args = harness.parse(harness.parser(__doc__, data.LIU_ZHOU, repetitions=3))
    calls = [
        (r, n, args.data, s) for r in READINGS for s in range(args.repetitions) for n in args.sets
    ]
    results = np.reshape(
        harness.run_all(reading_task, calls, args),
        (len(READINGS), args.repetitions, -1, len(METHODS)),
    )
    rows = [
        [
            reading,
            *costs.mean(axis=0),
            *(mean_and_margin(costs[:, k] / costs[:, 2], 2) for k in (3, 4)),
        ]
        for reading, costs in zip(READINGS, results.mean(axis=2), strict=True)
    ]
    header = ["reading", *METHODS, "CISVM/CSMEAN", "CODIS/CSMEAN"]
    harness.publish(
        args, "readings", table("Cost per row at 10 (95% interval over repetitions)", header, rows)
    )


if __name__ == "__main__":
    main()
