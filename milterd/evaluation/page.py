"""The page that `evaluate --html` writes. Needs the `evaluate` extra."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from milterd.admin.rendering import renderer
from milterd.evaluation import plots, runs, summary
from milterd.evaluation.plots import Plot
from milterd.evaluation.tables import Table
from milterd.evaluation.trials import Trial


class Section(NamedTuple):
    table: Table | None
    plots: Sequence[Plot] = ()


def page(title: str, sections: Iterable[Section]) -> str:
    return renderer("milterd.evaluation").get_template("results.html").render(title=title, sections=sections)


def sections_of(trial: Trial) -> Iterator[Section]:
    yield from map(Section, trial.tables)
    if trial.training is None:
        whole = {name: results[:1] for name, results in trial.results.items()}
        yield Section(None, [plots.roc(whole, "all mailboxes")])
        return
    tests = [result.test for result in next(iter(trial.results.values()))]
    title = tests[0].name if len(tests) == 1 else f"{len(tests)} test sets"
    drawn = [plots.roc(trial.results, title)]
    drawn += (plots.pools(first) for first, *_ in trial.results.values() if first.after.pools is not None)
    curves = {
        name: curve for name in trial.results if (curve := list(runs.by_size(name, trial.training, tests)))
    }
    if curves:
        drawn.append(plots.sizes(curves, title))
    yield Section(None, drawn)
    yield Section(summary.beside_published(trial.results, trial.training, tests))
