"""Every table of both papers, from a folder of corpora laid out as docs/papers.md says."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from milterd.core.errors import MilterdError
from milterd.core.text.message import Message
from milterd.evaluation import junejo, medlock, plots, published
from milterd.evaluation.corpus import Corpus, Item
from milterd.evaluation.filters import POOLED
from milterd.evaluation.formats import PU_TEST, PU_TRAINING, read_corpus, read_together
from milterd.evaluation.junejo import Benchmark
from milterd.evaluation.runs import Result, by_size, mean_figures
from milterd.evaluation.tables import Table

TITLE = "Results on the papers' corpora"
INTRODUCTION = (
    "Written by `milterd evaluate --papers CORPORA --markdown docs/results.md`. Figures are in percent. "
    "[papers.md](papers.md) describes the methods and the corpora, and explains the differences."
)
ECML_A_TRAINING, ECML_A_INBOX = 2000, 1250  # messages of each class


class Reproduction:
    def __init__(self, folder: Path) -> None:
        def found(pattern: str) -> list[str]:
            if paths := sorted(map(str, folder.glob(pattern))):
                return paths
            raise MilterdError(
                f"{folder} has no {pattern}: docs/papers.md lists the corpora that belong there"
            )

        sets = ("train-subset_GEN.txt", "adapt_GEN.ems", "test_GEN.ems")
        self.genspam = [read_together(found(f"genspam/{name}"), PU_TRAINING) for name in sets]
        inboxes = [read_corpus(path) for path in found("ecml-b/u*.tf")]
        self.ecml = Benchmark("ECML-B", "ECML-B", read_corpus(found("ecml-b/train.tf")[0]), inboxes)
        pu1, pu2 = (
            [read_corpus(found(name)[0], p) for p in (PU_TRAINING, PU_TEST)] for name in ("pu1", "pu2")
        )
        self.pu1 = Benchmark("PU1", "PU1", pu1[0].balanced(len(pu1[0])), [pu1[1].balanced(len(pu1[1]))])
        self.pu2 = Benchmark("PU2", "PU2", pu2[0], pu2[1:])
        public = read_together(found("spamassassin/*/"), PU_TRAINING).shuffled().balanced(ECML_A_TRAINING)
        inboxes = [_as_counts(read_corpus(path).balanced(ECML_A_INBOX)) for path in found("enron[135]")]
        self.enron = Benchmark("Enron", "ECML-A", _as_counts(public), inboxes)
        self.on_genspam: list[tuple[str, Result]] = []

    def tables(self) -> Iterator[Table]:
        shifted = [self.ecml, self.enron]
        yield junejo.comparison(self.ecml, _sizes(self.ecml))
        yield junejo.inboxes(self.ecml)
        yield from (junejo.comparison(pu, _sizes(pu)) for pu in (self.pu1, self.pu2))
        stand_in = (
            "It stands in for ECML-A, so the paper's figures are a guide and no like-for-like comparison."
        )
        yield junejo.comparison(self.enron, f"{_sizes(self.enron)} {stand_in}")
        yield junejo.one_filter_or_many(shifted)
        yield from (junejo.significance_tests([*shifted, self.pu1, self.pu2], m) for m in published.RANKS)
        yield junejo.swap_experiment(self.enron)
        yield junejo.gray_mail(shifted)
        yield junejo.unseen_mail(shifted)
        yield from map(junejo.filter_size, shifted)
        yield junejo.incremental_updates(self.enron)
        self.on_genspam = list(medlock.results(*self.genspam))
        yield medlock.table(self.on_genspam, self.genspam[0])

    def plots_for(self, table: Table) -> Iterator[plots.Plot]:
        """What goes under one of `tables` on the page."""
        shown = (*POOLED, "default")
        if table.title == self.ecml.name:
            aucs = {name: mean_figures(results).auc for name, results in self.ecml.results.items()}
            yield plots.beside_published(aucs, published.AUC["ECML-B"], "Mean AUC on ECML-B")
        for benchmark in (self.ecml, self.enron):
            if table.title == benchmark.name:
                yield plots.roc({n: benchmark.results[n] for n in (*shown, "svm", "me-ssl")}, benchmark.name)
                yield from (plots.pools(benchmark.results[name][0]) for name in ("pssf2", "default"))
            if table.title == f"Filter size: {benchmark.name}":
                curves = {name: list(by_size(name, benchmark.training, benchmark.tests)) for name in shown}
                yield plots.sizes(curves, benchmark.name)
        if table.title == "GenSpam":
            combined = {
                r.method: [r] for data, r in self.on_genspam if data == "Combined" and "," not in r.method
            }
            yield plots.roc(combined, "GenSpam, Combined (subset)")


def markdown(tables: Iterable[Table]) -> str:
    return "\n".join([f"# {TITLE}\n", f"{INTRODUCTION}\n", *(table.as_markdown() for table in tables)])


def _sizes(benchmark: Benchmark) -> str:
    inboxes = f"{len(benchmark.tests)} inboxes" if len(benchmark.tests) > 1 else "one inbox"
    training, test = len(benchmark.training), len(benchmark.tests[0])
    return f"Trained on {training} messages, and tested on {inboxes} of {test}."


def _as_counts(corpus: Corpus) -> Corpus:
    """Like ECML-A: the words of subject and body, counted."""
    messages = [(item.source, item.given) for item in corpus.items if isinstance(item.given, Message)]
    bags = [Item(source, Item(source, Message(m.subject, m.body)).bag) for source, m in messages]
    return replace(corpus, items=bags)
