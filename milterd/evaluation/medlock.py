"""Medlock's (2006) asymmetric evaluation on GenSpam."""

from collections.abc import Iterator
from dataclasses import replace

from milterd.core.text.message import Message
from milterd.evaluation import published
from milterd.evaluation.corpus import Corpus, Item
from milterd.evaluation.filters import Options, train
from milterd.evaluation.runs import Result, measure
from milterd.evaluation.tables import Cell, Table

LANGUAGE_MODELS = ("ilm-unigram", "ilm")
NAMES = ("nb", "svm", "blr", *LANGUAGE_MODELS, "default")


def results(training: Corpus, adaptation: Corpus, test: Corpus) -> Iterator[tuple[str, Result]]:
    """With the slides' name for the data. No method adapts to the test mail unless its name says so."""
    for name in NAMES:
        site = train(name, training, Options())
        static = site.scores(test.items)
        dynamic = train(name, adaptation, Options()).scores(test.items)
        yield "Training", Result(name, test, static, static)
        yield "Adaptation", Result(name, test, dynamic, dynamic)
        yield "Combined", Result(name, test, static, site.adapted(adaptation, []).scores(test.items))
        if name == "default":
            yield "Combined", measure("default, with the test mail unlabelled", site, test, adaptation)
    adaptation, test = _without_headers(adaptation), _without_headers(test)
    for name in LANGUAGE_MODELS:
        scores = train(name, adaptation, Options()).scores(test.items)
        yield "Adaptation", Result(f"{name}, subject and body only", test, scores, scores)


def _without_headers(corpus: Corpus) -> Corpus:
    messages = [(item.source, item.given) for item in corpus.items if isinstance(item.given, Message)]
    return replace(corpus, items=[Item(source, message._replace(headers={})) for source, message in messages])


def table(measured: list[tuple[str, Result]], training: Corpus) -> Table:
    rows: list[list[Cell]] = []
    for data, slides in published.GENSPAM.items():
        label = data if data == "Adaptation" else f"{data} (subset)"
        for result in (result for used, result in measured if used == data):
            ours, theirs = result.figures, slides.get(result.method.partition(",")[0])
            own_line = 100 - ours.ham_flagged, 100 - ours.spam_missed
            rows.append([label, result.method, ours.spam_recall, theirs, *own_line, ours.auc])
    spam = int(training.is_spam.sum())
    note = (
        "Spam recall is read off the test set's ROC curve where ham recall is at least 99.5. The own line is "
        f"the one that the method fixed before the test. Rows marked (subset) rest on {len(training) - spam} "
        f"ham and {spam} spam without headers, where the slides had 8018 and 31235."
    )
    columns = ["data", "method", "spam recall", "spam recall (slides)"]
    return Table("GenSpam", note, [*columns, "own line: ham recall", "own line: spam recall", "AUC"], rows, 2)
