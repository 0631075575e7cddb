"""The plots of the evaluation page. Needs the `evaluate` extra."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from milterd.core.arrays import Mask
from milterd.core.models.dtwc_pools import fit_line
from milterd.evaluation.metrics import error_curve
from milterd.evaluation.runs import Result, mean_figures
from milterd.evaluation.scores import Scores
from milterd.evaluation.tables import shown

ERROR_RATES = np.geomspace(0.05, 100, 200)  # percent
MAX_POINTS = 1500  # in a scatter; more only slow the browser
LINEAR_UP_TO = 100  # larger pools get log axes, on which the line bends
HAM_COLOUR, SPAM_COLOUR = "#0072b2", "#d55e00"  # told apart with any kind of colour blindness


class Plot(NamedTuple):
    svg: str
    caption: str


def roc(results: Mapping[str, Sequence[Result]], title: str) -> Plot:
    """One curve for each method, averaged over its test sets."""
    figure = _new_figure(height=4.6)
    axes = figure.subplots()
    for name, runs in results.items():
        curves = [error_curve(run.after.margins, run.test.is_spam) for run in runs]
        missed = [[spam[ham <= rate].min(initial=100) for rate in ERROR_RATES] for ham, spam in curves]
        (curve,) = axes.step(
            ERROR_RATES, np.mean(missed, axis=0).clip(ERROR_RATES[0]), where="post", label=name
        )
        own = mean_figures(runs)
        axes.plot(
            *np.clip([own.ham_flagged, own.spam_missed], ERROR_RATES[0], 100), "o", color=curve.get_color()
        )
    axes.set(xscale="log", yscale="log", xlabel="ham flagged, %", ylabel="spam missed, %", title=shown(title))
    _plain_numbers(axes.xaxis, axes.yaxis)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center")
    caption = (
        "ROC curves: lower left is better. A dot is the method's own line. Rates of 0 are drawn at 0.05."
    )
    return _plot(figure, caption)


def pools(result: Result) -> Plot:
    figure = _new_figure(height=4.4)
    stages = zip(figure.subplots(1, 2), ("before", "after"), (result.before, result.after), strict=True)
    for axes, stage, scores in stages:
        _scatter(axes, scores, result.test.is_spam)
        axes.set(title=f"{result.method}, {stage} personalisation", xlabel="spam pool", ylabel="ham pool")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, markerscale=2)
    caption = f"The two pools on {shown(result.test.name)}. Below the line is spam."
    if result.after.line is None:
        caption += " The line is fitted to the method's verdicts, and bends on log axes."
    return _plot(figure, f"{caption} The farthest points lie outside the frame.")


def _scatter(axes: Any, scores: Scores, is_spam: Mask) -> None:
    assert scores.pools is not None
    step = 1 + len(is_spam) // MAX_POINTS
    for label, colour, members in (("ham", HAM_COLOUR, ~is_spam), ("spam", SPAM_COLOUR, is_spam)):
        axes.plot(*scores.pools[members][::step].T, ".", color=colour, alpha=0.5, markersize=4, label=label)
    line = scores.line or fit_line(scores.pools, scores.margins > 0, np.ones(len(is_spam)))
    right, top = np.maximum(1.1 * np.quantile(scores.pools, 0.97, axis=0), 1e-3)
    along = right * np.linspace(0, 1, 200) ** 4
    axes.plot(along, line.slope * along + line.bias, color="black", linewidth=1, label="line")
    if max(right, top) > LINEAR_UP_TO:
        axes.set(xscale="symlog", yscale="symlog")
        _plain_numbers(axes.xaxis, axes.yaxis)
    least = scores.pools.min(axis=0)
    axes.set(xlim=(0.9 * least[0] - 0.1, right), ylim=(0.9 * least[1] - 0.1, top))


def sizes(results: Mapping[str, Sequence[Sequence[Result]]], title: str) -> Plot:
    """For each method, its results at each size."""
    figure = _new_figure()
    for axes, measure in zip(figure.subplots(1, 2), ("accuracy", "AUC"), strict=True):
        for name, steps in results.items():
            kilobytes = [np.mean([run.after.size for run in runs]) / 1024 for runs in steps]
            axes.plot(kilobytes, [getattr(mean_figures(r), measure.lower()) for r in steps], "o-", label=name)
        axes.set(xscale="log", xlabel="stored model, KiB", ylabel=f"{measure}, %")
        _plain_numbers(axes.xaxis)
        axes.grid(alpha=0.3)
    axes.legend()
    return _plot(figure, f"Size against accuracy on {shown(title)}: a mailbox's model, or DTWC's only one.")


def beside_published(ours: Mapping[str, float], theirs: Mapping[str, float], measure: str) -> Plot:
    figure = _new_figure(height=1.2 + 0.28 * len(ours))
    axes = figure.subplots()
    axes.plot(list(ours.values()), list(ours), "o", color=HAM_COLOUR, label="measured here")
    both = [name for name in ours if name in theirs]
    axes.plot([theirs[name] for name in both], both, "x", color=SPAM_COLOUR, label="published")
    axes.set(xlabel=f"{measure}, %", ylim=(len(ours) - 0.5, -0.5))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center")
    return _plot(figure, f"{measure}, beside the published figures.")


def _new_figure(height: float = 3.8) -> Figure:
    matplotlib.rcParams.update(
        {
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            "text.parse_math": False,  # a `$` in a file name is no formula
            "svg.hashsalt": "milterd",  # the same data gives the same page
        }
    )
    return Figure((9.5, height), layout="constrained")


def _plot(figure: Figure, caption: str) -> Plot:
    drawing = io.StringIO()
    figure.savefig(drawing, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = drawing.getvalue()
    return Plot(svg[svg.index("<svg") :], caption)


def _plain_numbers(*axes: Any) -> None:
    """On log axes, matplotlib's own formatter writes formulas."""
    for axis in axes:
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
