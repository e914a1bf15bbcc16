"""Section 5 of Xu et al. (2019): when does modelling dependence improve a linkage?

    python examples/simulation_study.py study-output

The full study fits 216,000 models. Run the same command again to resume after an interruption.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import pandas as pd

import lcformula as lcf


class Design(NamedTuple):
    """One of the paper's four scenarios, apart from its prevalence."""

    m: list[float]
    u: list[float]
    dependent_classes: tuple[int, ...]
    title: str


# These are the m and u of six fields that discriminate moderately, and of six that do so strongly.
MODERATE = [0.45, 0.25, 0.85, 0.95, 0.98, 0.99], [0.2, 0.05, 0.2, 0.3, 0.1, 0.05]
STRONG = [0.85, 0.9, 0.85, 0.95, 0.98, 0.99], [0.05, 0.1, 0.02, 0.05, 0.02, 0.01]
SCENARIOS = {
    "I": Design(*MODERATE, (1, 0), "dependence in both classes"),
    "II": Design(*MODERATE, (1,), "dependence among matches"),
    "III": Design(*MODERATE, (0,), "dependence among non-matches"),
    "IV": Design(*STRONG, (1, 0), "both classes, discriminating fields"),
}
# Where a class has dependence, it comes from a random effect with these loadings.
LOADINGS = {
    1: {"y1": 1, "y2": 2, "y3": 0.5, "y4": 1.5},
    0: {"y1": 0.5, "y2": 1, "y3": 2, "y4": 0.5},
}
# In every scenario, 5% of the matches always agree on all fields, and 20% of the others on none.
SHARES = {1: 0.05, 0: 0.2}
PREVALENCES = (0.02, 0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 0.98)
SIZES = (500_000, 5000)
# These are Fellegi and Sunter's model, the log-linear model and the Gaussian random effect, each
# without and with the finite mixture of point masses.
MODELS = ("FS", "FSFM", "LL", "LLFM", "GRE", "GREFM")
# The heat map's colours end at this error, so that larger ones do not wash out the rest.
ERROR_RANGE = 0.3


def build_setting(name: str, prevalence: float, n: int) -> lcf.Setting:
    """One cell of the study. Its models allow for dependence in the classes that have it."""
    design = SCENARIOS[name]
    classes = design.dependent_classes
    loadings = {klass: LOADINGS[klass] for klass in classes}
    scenario = lcf.Scenario(prevalence, design.m, design.u, loadings, SHARES)
    condition = "M" if len(classes) == 2 else f"M=={classes[0]}"
    log_linear = f"((y1 + y2 + y3 + y4)**2 | {condition})"
    random_effect = f"(re(y1, y2, y3, y4) | {condition})"
    formulas = {}
    for model, formula in {"FS": "1", "LL": log_linear, "GRE": random_effect}.items():
        formulas[model] = formula
        formulas[f"{model}FM"] = f"{formula} + fm()"
    return lcf.Setting(scenario, n, formulas, labels={"scenario": name})


def plot_auc(means: pd.DataFrame) -> plt.Figure:
    """The mean AUC by scenario, model and prevalence: the paper's Figure 3."""
    figure, axes = plt.subplots(
        2, 2, figsize=(9, 6.5), sharex=True, sharey=True, layout="constrained"
    )
    for ax, (name, design) in zip(axes.flat, SCENARIOS.items(), strict=True):
        for model, marker in zip(MODELS, "os^v+x", strict=True):
            auc = means.loc[name, model]["auc"]
            prevalences = [f"{prevalence:.0%}" for prevalence in auc.index]
            ax.plot(prevalences, auc, marker=marker, label=model, fillstyle="none")
        ax.set_title(f"{name}: {design.title}")
    axes[1, 1].legend(ncols=3, frameon=False, loc="lower center")
    figure.supxlabel("True prevalence")
    figure.supylabel("Mean AUC")
    return figure


def plot_bias(means: pd.DataFrame) -> plt.Figure:
    """The mean error of each estimate: the heat map of the paper's supplement."""
    errors = means.filter(like=" error").rename(columns=lambda name: name.removesuffix(" error"))
    figure, axes = plt.subplots(
        len(SCENARIOS),
        len(MODELS),
        figsize=(11, 10),
        sharex=True,
        sharey=True,
        layout="constrained",
    )
    for row, name in zip(axes, SCENARIOS, strict=True):
        for ax, model in zip(row, MODELS, strict=True):
            bias = errors.loc[name, model].T
            image = ax.imshow(
                bias, cmap="RdBu_r", vmin=-ERROR_RANGE, vmax=ERROR_RANGE, aspect="auto"
            )
            ax.set_title(f"{name}: {model}", fontsize="medium")
            percentages = [f"{100 * prevalence:.0f}" for prevalence in bias.columns]
            ax.set_xticks(range(len(percentages)), percentages, fontsize=7)
            ax.set_yticks(range(len(bias)), bias.index, fontsize=8)
    figure.colorbar(image, ax=axes, shrink=0.4, extend="both", label="Mean error")
    figure.supxlabel("True prevalence, %")
    return figure


def parse_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    option = parser.add_argument
    option("directory", type=Path, help="the folder for the results and the figures")
    option("--replicates", type=int, default=500, help="tables in each setting (default: 500)")
    option("--prevalences", type=float, nargs="+", default=PREVALENCES, help="shares of matches")
    option("--sizes", type=int, nargs="+", default=SIZES, help="numbers of pairs in a table")
    option(
        "--optimum",
        default="near_truth",
        choices=["near_truth", "maximum"],
        help="the optimum reached from the true values (default), or the best of many starts",
    )
    option("--jobs", type=int, default=-1, help="processes (default: one for each core)")
    return parser.parse_args(arguments)


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    """Run the study, save its means and figures, and return the means."""
    options = parse_options(arguments)
    settings = [
        build_setting(name, prevalence, n)
        for n in options.sizes
        for name in SCENARIOS
        for prevalence in options.prevalences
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
