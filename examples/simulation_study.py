"""Section 5 of Xu et al. (2019): when does modelling dependence improve a linkage?

    python examples/simulation_study.py study-output

The full study fits 216,000 models. Run the same command again to resume after an interruption.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import lcformula as lcf

MODERATE = [0.45, 0.25, 0.85, 0.95, 0.98, 0.99], [0.2, 0.05, 0.2, 0.3, 0.1, 0.05]
STRONG = [0.85, 0.9, 0.85, 0.95, 0.98, 0.99], [0.05, 0.1, 0.02, 0.05, 0.02, 0.01]
LOADINGS = {
    1: {"y1": 1, "y2": 2, "y3": 0.5, "y4": 1.5},
    0: {"y1": 0.5, "y2": 1, "y3": 2, "y4": 0.5},
}
# Each scenario's m and u, the classes with dependence, and its title.
SCENARIOS = {
    "I": (MODERATE, (1, 0), "dependence in both classes"),
    "II": (MODERATE, (1,), "dependence among matches"),
    "III": (MODERATE, (0,), "dependence among non-matches"),
    "IV": (STRONG, (1, 0), "both classes, discriminating fields"),
}
PREVALENCES = (0.02, 0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 0.98)
SIZES = (500_000, 5000)
MODELS = ("FS", "FSFM", "LL", "LLFM", "GRE", "GREFM")


def setting(name: str, prevalence: float, n: int) -> lcf.Setting:
    (m, u), classes, _ = SCENARIOS[name]
    scenario = lcf.Scenario(prevalence, m, u, {k: LOADINGS[k] for k in classes}, {1: 0.05, 0: 0.2})
    where = "M" if len(classes) == 2 else f"M=={classes[0]}"
    bases = ["1", f"((y1 + y2 + y3 + y4)**2 | {where})", f"(re(y1, y2, y3, y4) | {where})"]
    formulas = [formula for base in bases for formula in (base, f"{base} + fm()")]
    return lcf.Setting(scenario, n, dict(zip(MODELS, formulas, strict=True)), {"scenario": name})


def plot_auc(means: pd.DataFrame) -> plt.Figure:
    """The paper's Figure 3."""
    figure, axes = plt.subplots(
        2, 2, figsize=(9, 6.5), sharex=True, sharey=True, layout="constrained"
    )
    for ax, (name, (_, _, title)) in zip(axes.flat, SCENARIOS.items(), strict=True):
        for model, marker in zip(MODELS, "os^v+x", strict=True):
            auc = means.loc[name, model]["auc"]
            ax.plot(
                [f"{p:.0%}" for p in auc.index], auc, marker=marker, label=model, fillstyle="none"
            )
        ax.set_title(f"{name}: {title}")
    axes[1, 1].legend(ncols=3, frameon=False, loc="lower center")
    figure.supxlabel("True prevalence")
    figure.supylabel("Mean AUC")
    return figure


def plot_bias(means: pd.DataFrame) -> plt.Figure:
    """The heat map of the paper's supplement."""
    errors = means.filter(like=" error").rename(columns=lambda name: name.removesuffix(" error"))
    figure, axes = plt.subplots(
        4, 6, figsize=(11, 10), sharex=True, sharey=True, layout="constrained"
    )
    for row, name in zip(axes, SCENARIOS, strict=True):
        for ax, model in zip(row, MODELS, strict=True):
            bias = errors.loc[name, model].T
            image = ax.imshow(bias, cmap="RdBu_r", vmin=-0.3, vmax=0.3, aspect="auto")
            ax.set_title(f"{name}: {model}", fontsize="medium")
            ax.set_xticks(
                range(bias.shape[1]), [f"{100 * p:.0f}" for p in bias.columns], fontsize=7
            )
            ax.set_yticks(range(len(bias)), bias.index, fontsize=8)
    figure.colorbar(image, ax=axes, shrink=0.4, extend="both", label="Mean error")
    figure.supxlabel("True prevalence, %")
    return figure


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--replicates", type=int, default=500)
    parser.add_argument("--prevalences", type=float, nargs="+", default=PREVALENCES)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--optimum", default="near_truth", choices=["near_truth", "maximum"])
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args(arguments)

    settings = [
        setting(s, p, n) for n in options.sizes for s in SCENARIOS for p in options.prevalences
    ]
    results = lcf.run_study(
        settings,
        options.replicates,
        optimum=options.optimum,
        directory=options.directory,
        jobs=options.jobs,
    )
    means = (
        results.groupby(["n", "scenario", "model", "true prevalence"])
        .mean()
        .drop(columns="replicate")
    )
    means.to_csv(options.directory / "means.csv")
    for n in options.sizes:
        plot_auc(means.loc[n]).savefig(options.directory / f"auc-{n}.png", dpi=90)
        plot_bias(means.loc[n]).savefig(options.directory / f"bias-{n}.png", dpi=90)
    print(means["auc"].unstack().round(4).to_string())
    return means


if __name__ == "__main__":
    main()
