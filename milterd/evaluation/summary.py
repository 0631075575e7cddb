"""What `evaluate` says of its results: figures, the other filter's errors, and the published figures."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from milterd.evaluation import published
from milterd.evaluation.corpus import Corpus
from milterd.evaluation.metrics import figures
from milterd.evaluation.own_mail import Verdicts
from milterd.evaluation.runs import Result, mean_figures
from milterd.evaluation.tables import Cell, Table

Results = Mapping[str, Sequence[Result]]  # by method
MAX_LISTED = 20


def record(result: Result, verdicts: Verdicts) -> dict[str, Cell]:
    """One line of JSON."""
    line: dict[str, Cell] = {"test": result.test.name, "method": result.method, **result.figures._asdict()}
    line |= {"messages": len(result.test), "site_auc": _site_auc([result])}
    return line | _errors(result, verdicts)


def results_table(results: Results) -> Table:
    rows: list[list[Cell]] = []
    for name, runs in results.items():
        rows += [[run.test.name, name, len(run.test), *run.figures, _site_auc([run])] for run in runs]
        if len(runs) > 1:
            rows.append(["mean", name, None, *mean_figures(runs), _site_auc(runs)])
    columns = [
        "test",
        "method",
        "messages",
        "accuracy",
        "AUC",
        "ham flagged",
        "spam missed",
        "recall",
        "site AUC",
    ]
    note = (
        "In percent. Recall: spam caught at the cut that flags 0.5% of ham. Site AUC: before personalising."
    )
    return Table("Results", note, columns, rows, 2)


def mailboxes_table(results: Sequence[Result], period: str) -> Table:
    rows: list[list[Cell]] = []
    for result in results:
        spam, found = int(result.test.is_spam.sum()), result.figures
        rows.append(
            [result.test.name, len(result.test) - spam, spam, found.ham_flagged, found.spam_missed, found.auc]
        )
    note = "Ham is mail that was read and kept, and spam is what lies in Junk. The last three are in percent."
    columns = ["mailbox", "ham", "spam", "ham flagged", "spam missed", "AUC"]
    return Table(f"milterd on the mail of {period}", note, columns, rows)


def unsorted_mail(verdicts: Sequence[tuple[bool, bool | None]]) -> Iterator[Table]:
    """Takes milterd's verdict and the other filter's, for each message whose class nobody has shown."""
    if verdicts:
        ours, theirs = zip(*verdicts, strict=True)
        row = [len(verdicts), sum(ours), None if set(theirs) == {None} else theirs.count(True)]
        note = "Such mail may be ham or spam, so it is in none of the figures above."
        columns = ["messages", "flagged by milterd", "flagged by the other filter"]
        yield Table("Unread or deleted mail", note, columns, [row], 0)


def _site_auc(runs: Sequence[Result]) -> float:
    return float(np.mean([figures(run.before.margins, run.test.is_spam).auc for run in runs]))


def _judged(result: Result, verdicts: Verdicts) -> list[tuple[str, bool, bool, bool]]:
    """For each message that the other filter saw: its source, the truth, their verdict and ours."""
    rows = zip(result.test.items, result.test.is_spam.tolist(), result.after.margins.tolist(), strict=True)
    return [
        (item.source, spam, verdicts[item], margin > 0) for item, spam, margin in rows if item in verdicts
    ]


def _errors(result: Result, verdicts: Verdicts) -> dict[str, Cell]:
    if not (judged := _judged(result, verdicts)):
        return {}
    spam, theirs, ours = np.array([row[1:] for row in judged]).T
    counts: dict[str, Cell] = {"compared": len(judged)}
    for who, flagged, other in (("other", theirs, ours), ("milterd", ours, theirs)):
        counts[f"{who}_ham_flagged"] = int((flagged & ~spam).sum())
        counts[f"{who}_spam_missed"] = int((~flagged & spam).sum())
        counts[f"{who}_alone_wrong"] = int(((flagged != spam) & (other == spam)).sum())
    return counts


def beside_other_filter(result: Result, verdicts: Verdicts) -> Iterator[Table]:
    if not (errors := _errors(result, verdicts)):
        return
    kinds = ("ham_flagged", "spam_missed", "alone_wrong")
    names = {"other": "the other filter", "milterd": f"milterd ({result.method})"}
    rows = [[name, *(errors[f"{who}_{kind}"] for kind in kinds)] for who, name in names.items()]
    note = (
        f"Counts, among the {errors['compared']} scored messages that it judged. Its errors that nobody "
        "moved count as right for it, and as wrong for milterd."
    )
    yield Table(
        "Beside the filter that tagged this mail",
        note,
        ["filter", *(k.replace("_", " ") for k in kinds)],
        rows,
    )
    disputed = [row for row in _judged(result, verdicts) if row[2] != row[3]]
    if disputed:
        disputed.sort(key=lambda row: (row[1], not row[3]))
        listed = [
            [source, *("spam" if x else "ham" for x in labels)] for source, *labels in disputed[:MAX_LISTED]
        ]
        note = f"{len(listed)} of {len(disputed)}, ham that milterd flagged first. Some may be misfiled."
        yield Table(
            "Where they disagree", note, ["message", "filed as", "other filter", "milterd"], listed, 4
        )


def beside_published(results: Results, training: Corpus, tests: Sequence[Corpus]) -> Table:
    """Like for like if the files have the sizes of one of the paper's corpora, and otherwise a guide."""
    corpus = published.SHAPES.get((len(training), len(tests[0])))
    rows: list[list[Cell]] = []
    for name, runs in results.items():
        rows.append([name, "these files", *mean_figures(runs)[:2]])
        for paper in [corpus] if corpus else published.AUC:
            accuracy, auc = published.ACCURACY[paper], published.AUC[paper]
            theirs = name if name in auc else max(auc, key=auc.__getitem__)
            rows.append([theirs, f"published: {paper}", accuracy[theirs], auc[theirs]])
    likeness = (
        f"These files have the sizes of {corpus}." if corpus else "They come from other mail than this."
    )
    note = (
        f"From Junejo and Karim (2012). {likeness} A method that they lack stands beside their best by AUC."
    )
    return Table("Beside the published figures", note, ["method", "where", "accuracy", "AUC"], rows, 2)
