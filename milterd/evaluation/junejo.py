"""The studies of Junejo and Karim (2012), section 6, each as a table."""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from milterd.core.models.dtwc import Classifier
from milterd.core.models.dtwc_pools import Selection, count_terms, fit_line, weigh_terms
from milterd.core.models.margins import smaller_class
from milterd.evaluation import published, shift, significance
from milterd.evaluation.corpus import Corpus
from milterd.evaluation.filters import POOLED, SELF_TRAINED, Filter, Options, train
from milterd.evaluation.metrics import Figures, figures
from milterd.evaluation.runs import Result, held_out, mean_figures, measure, pruned
from milterd.evaluation.tables import Cell, Table

GLOBAL = ("dtwc", "nb", "me", "bw", "svm")
PERSONAL = ("pssf1", "pssf2", *SELF_TRAINED)
SEEN_SHARES = (0.1, 0.25, 0.5, 0.75, 0.9)
RATIOS = (2.0, 5.0, 20.0)
PERIODS = 10


class Benchmark:
    """A training set and its inboxes. Each method is trained and measured on them once."""

    def __init__(self, name: str, paper: str, training: Corpus, tests: Sequence[Corpus]) -> None:
        """`paper` names the published figures that stand beside ours."""
        self.name, self.paper, self.training, self.tests = name, paper, training, tests

    @cached_property
    def sites(self) -> dict[str, Filter]:
        return {name: train(name, self.training, Options()) for name in (*PERSONAL, "default")}

    @cached_property
    def results(self) -> dict[str, list[Result]]:
        personal = {name: [measure(name, site, t) for t in self.tests] for name, site in self.sites.items()}
        sources = zip(GLOBAL, PERSONAL[1:], strict=True)  # a global filter is a personal one before it adapts
        return {n: [r._replace(method=n, after=r.before) for r in personal[p]] for n, p in sources} | personal


def comparison(benchmark: Benchmark, note: str) -> Table:
    accuracy, auc = published.ACCURACY[benchmark.paper], published.AUC[benchmark.paper]
    rows: list[list[Cell]] = []
    for name, results in benchmark.results.items():
        ours = mean_figures(results)
        kind = "global" if name in GLOBAL else "personalised"
        rows.append([name, kind, ours.accuracy, accuracy.get(name), ours.auc, auc.get(name)])
    if benchmark.paper == "ECML-B":
        rows += [
            [who, "personalised", None, None, None, auc] for who, auc in published.OTHERS_ON_ECML_B.items()
        ]
    paper = "paper" if benchmark.paper == benchmark.name else f"paper, on {benchmark.paper}"
    columns = ["method", "filter", "accuracy", f"accuracy ({paper})", "AUC", f"AUC ({paper})"]
    return Table(benchmark.name, note, columns, rows, 2)


def inboxes(benchmark: Benchmark) -> Table:
    names = (*POOLED, "default")
    by_inbox = zip(*(benchmark.results[name] for name in names), strict=True)
    rows = [[number, *(result.figures.auc for result in row)] for number, row in enumerate(by_inbox, 1)]
    return Table(f"{benchmark.name}, inbox by inbox", "AUC.", ["inbox", *names], rows)


def one_filter_or_many(benchmarks: Sequence[Benchmark]) -> Table:
    rows: list[list[Cell]] = []
    for benchmark in benchmarks:
        everyone = reduce(Corpus.__add__, benchmark.tests).shuffled()
        for name in POOLED[1:]:
            shared = benchmark.sites[name].adapted(everyone[:0], everyone.items)
            aucs = [figures(shared.scores(test.items).margins, test.is_spam).auc for test in benchmark.tests]
            site, personal = (mean_figures(benchmark.results[n]).auc for n in ("dtwc", name))
            rows.append([benchmark.name, name, site, float(np.mean(aucs)), personal])
    columns = ["corpus", "method", "site alone", "one filter for all inboxes", "a filter for each"]
    return Table("Global against personalised", "Mean AUC. The choices of section 2.3.", columns, rows, 2)


def significance_tests(benchmarks: Sequence[Benchmark], measure_name: str) -> Table:
    names = (*GLOBAL, *PERSONAL)
    table = np.array(
        [[getattr(r.figures, measure_name) for b in benchmarks for r in b.results[name]] for name in names]
    ).T.round(9)
    ranks, subsets = significance.mean_ranks(table), significance.homogeneous_subsets(table)
    rows: list[list[Cell]] = []
    for i in np.argsort(-ranks, kind="stable").tolist():
        rival = "dtwc" if names[i] in GLOBAL else "pssf1"
        p = significance.wilcoxon(table[:, i], table[:, names.index(rival)])
        member_of = " ".join(str(number) for number, subset in enumerate(subsets[::-1], 1) if i in subset)
        wilcoxon = None if rival == names[i] else f"{p:.2g} ({rival})"
        rows.append([names[i], float(ranks[i]), published.RANKS[measure_name][names[i]], member_of, wilcoxon])
    statistic, p = significance.friedman(table)
    note = (
        f"Over {len(table)} inboxes, Friedman's statistic is {statistic:.1f} (p = {p:.2g}). Higher ranks are "
        "better; ours are of 11, the paper's of 10. Methods that share a subset do not differ significantly."
    )
    columns = ["method", "mean rank", "mean rank (paper)", "subsets", "Wilcoxon's p (against)"]
    return Table(f"Significance: {measure_name.replace('auc', 'AUC')}", note, columns, rows)


def swap_experiment(benchmark: Benchmark) -> Table:
    rows: list[list[Cell]] = []
    for count, paper in published.SWAP_AUC.items():
        if count >= min(map(len, (benchmark.training, *benchmark.tests))):
            break
        pairs = [shift.swapped(benchmark.training, test, count) for test in benchmark.tests]
        divergences = np.mean([shift.divergences(*pair) for pair in pairs], axis=0)
        cells = []
        for name, theirs in zip(published.SWAP_METHODS, paper, strict=True):
            runs = (held_out(name, training, [test], Options())[0] for training, test in pairs)
            ours = mean_figures(list(runs) if count else benchmark.results[name])
            cells.append(f"{ours.accuracy:.1f} / {ours.auc:.2f} ({theirs:.2f})")
        rows.append([count, *(1000 * divergences).tolist(), *cells])
    note = (
        "Messages are swapped between the training set and each inbox. The divergences are in thousandths. "
        "Cells are accuracy / AUC, and in brackets the paper's AUC on ECML-A."
    )
    return Table(
        f"Distribution shift: {benchmark.name}", note, ["swapped", "KL", "TV", *published.SWAP_METHODS], rows
    )


def gray_mail(benchmarks: Sequence[Benchmark]) -> Table:
    rows: list[list[Cell]] = []
    for benchmark in benchmarks:
        grayness = shift.grayness(*benchmark.tests[:2])
        wrong = [
            np.concatenate([(r.after.margins > 0) != r.test.is_spam for r in benchmark.results[name][:2]])
            for name in ("dtwc", "pssf2", "default")
        ]
        for similarity, paper in published.GRAY.items():
            gray = grayness > similarity
            errors = [int(mistakes[gray].sum()) for mistakes in wrong]
            rows.append([benchmark.name, similarity, int(gray.sum()), *errors, " / ".join(map(str, paper))])
    note = (
        "Messages of the first two inboxes that resemble one with the opposite label in the other, and how "
        "many of them each method gets wrong. The last column has the paper's gray / dtwc / pssf2 on ECML-A."
    )
    columns = ["corpus", "cosine above", "gray", "dtwc", "pssf2", "default", "paper"]
    return Table("Gray mail", note, columns, rows)


def unseen_mail(benchmarks: Sequence[Benchmark]) -> Table:
    names = (*POOLED[1:], "default")
    rows: list[list[Cell]] = [
        [benchmark.name, round(100 * share), *(auc for n in names for auc in _split_auc(benchmark, n, share))]
        for benchmark in benchmarks
        for share in SEEN_SHARES
    ]
    note = (
        "Mean AUC when a filter adapts to a part of each inbox, on that part and on the rest. On ECML-A the "
        "paper's two differ by less than 1 for PSSF1 and 0.5 for PSSF2."
    )
    columns = ["corpus", "% seen", *(f"{name}, {part}" for name in names for part in ("seen", "unseen"))]
    return Table("Unseen mail", note, columns, rows)


def _split_auc(benchmark: Benchmark, name: str, share: float) -> list[float]:
    aucs = []
    for test in benchmark.tests:
        test, cut = test.shuffled(), int(share * len(test))
        margins = benchmark.sites[name].adapted(test[:0], test.items[:cut]).scores(test.items).margins
        aucs.append(
            [figures(margins[part], test.is_spam[part]).auc for part in (slice(cut), slice(cut, None))]
        )
    return [float(auc) for auc in np.mean(aucs, axis=0)]


def filter_size(benchmark: Benchmark) -> Table:
    rules = [(f"t' = {t:g}", Selection(difference=t), paper) for t, paper in published.SIZE.items()]
    rows: list[list[Cell]] = []
    for label, selection, paper in (*rules, *((f"t = {t:g}", Selection(ratio=t), None) for t in RATIOS)):
        runs = [
            pruned(name, benchmark.sites[name], benchmark.tests, Options(selection)) for name in POOLED[1:]
        ]
        terms = np.mean([len(Classifier.of(m).weights.terms) for r in runs[0] if (m := r.after.model)])
        cells = [figure for results in runs for figure in mean_figures(results)[:2]]
        rows.append([label, round(terms), *cells, "{} / {:.2f} / {:.2f}".format(*paper) if paper else None])
    note = "Means over the inboxes. The last column has the paper's terms / PSSF1's AUC / PSSF2's on ECML-A."
    columns = ["rule", "terms", "pssf1 accuracy", "pssf1 AUC", "pssf2 accuracy", "pssf2 AUC", "paper"]
    return Table(f"Filter size: {benchmark.name}", note, columns, rows)


class _Period(NamedTuple):
    site: Figures
    updated: Figures


def incremental_updates(benchmark: Benchmark) -> Table:
    periods = np.mean([list(_periods(benchmark, test)) for test in range(len(benchmark.tests))], axis=0)
    rows = [[number, *period[:, :2].ravel().tolist()] for number, period in enumerate(periods, 1)]
    note = (
        f"Each inbox arrives in {PERIODS} periods. PSSF2 scores a period, adds it to its counts under "
        "its own labels, and fits its line to it. Section 4.4 proposes this and gives no figures."
    )
    columns = ["period", "dtwc accuracy", "dtwc AUC", "pssf2 accuracy", "pssf2 AUC"]
    return Table(f"Incremental updates: {benchmark.name}", note, columns, rows)


def _periods(benchmark: Benchmark, inbox: int) -> Iterator[_Period]:
    _, test, site, _ = benchmark.results["dtwc"][inbox]
    assert site.model
    (weights, line, _), counts = Classifier.of(site.model), None
    for places in np.array_split(np.arange(len(test)), PERIODS):
        messages, truth = [item.terms for item in test[places].items], test.is_spam[places]
        margins, ones = line.margins(weights.points(messages)), np.ones(len(places))
        yield _Period(figures(site.margins[places], truth), figures(margins, truth))
        new = count_terms(messages, margins > 0, ones)
        counts = counts.plus(new) if counts else new
        if smaller_class(margins > 0):
            weights = weigh_terms(counts, Selection())
            line = fit_line(weights.points(messages), margins > 0, ones)
