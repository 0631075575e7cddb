"""No method may see a label early, be it through an argument or through the order of a file."""

from dataclasses import replace

import numpy as np
import pytest

from milterd.core.settings import Learning
from milterd.evaluation import runs
from milterd.evaluation.corpus import Corpus, Item
from milterd.evaluation.filters import Options
from milterd.evaluation.formats import read_corpus
from milterd.evaluation.own_mail import read_own_mail
from milterd.evaluation.scores import Scores
from milterd.mailboxes.paths import Mail
from tests.evaluation import samples


class Spy:
    """A filter whose score is the number of messages that it has been shown."""

    def __init__(self, seen=()):
        self.seen = list(seen)

    def adapted(self, labelled, unlabelled):
        self.labelled, self.unlabelled = labelled, unlabelled
        return Spy([*labelled.items, *unlabelled])

    def scores(self, items):
        return Scores(np.array([-1 if item in self.seen else len(self.seen) for item in items]))


def sorted_by_class(size):
    return Corpus("test", [Item(str(n), []) for n in range(size)], np.arange(size) >= size // 2, True)


def test_a_test_set_is_shuffled_before_a_method_adapts_to_it():
    runs.measure("spy", spy := Spy(), sorted_by_class(200))
    order = [int(item.source) for item in spy.unlabelled]
    assert sorted(order) == list(range(200))
    assert abs(np.corrcoef(order, range(200))[0, 1]) < 0.2
    assert not len(spy.labelled)


@pytest.mark.parametrize("feedback", [False, True])
def test_a_replay_scores_each_message_before_it_is_learned(monkeypatch, feedback):
    spy, corpus = Spy(), sorted_by_class(20)
    monkeypatch.setattr(runs, "train", lambda *_: spy)
    result = runs.replay("spy", corpus[:4], corpus[4:], Options(), Learning(), feedback)
    assert result.after.margins.tolist() == [n // 2 * 2 for n in range(16)]
    assert len(spy.labelled) == (14 if feedback else 0)


@pytest.mark.parametrize("name", ["default", "pssf2", "ilm", "nb-ssl"])
def test_scores_do_not_depend_on_the_test_labels(tmp_path, name):
    training, test = (read_corpus(samples.svmlight(tmp_path / f"{n}.tf", 60, n)) for n in (0, 100))
    true, false = runs.held_out(name, training, [test, replace(test, is_spam=~test.is_spam)], Options())
    assert true.after.margins.tolist() == false.after.margins.tolist()
    assert true.figures.auc > 95


def test_a_replay_trains_on_the_oldest_of_each_class():
    training, later = runs.split_for_replay(sorted_by_class(1000))
    assert [int(item.source) for item in training.items] == [*range(100), *range(500, 600)]
    assert len(later) == 800


def test_own_mail_is_ordered_by_received_and_else_by_its_file():
    received = b"Received: by mx; Thu, 1 Jan 1970 00:00:%d +0000\nDate: Thu, 1 Jan 2099 00:00:00 +0000\n\n"
    ham, spam = (
        [Mail("c", received % 30, 1), Mail("b", b"Received: nonsense\n\n", 20)],
        [Mail("a", received % 10, 99)],
    )
    corpus, verdicts = read_own_mail(ham, spam)
    assert ([item.source for item in corpus.items], verdicts) == (["a", "b", "c"], {})


@pytest.mark.parametrize(("tag", "judged"), [(b"X-Spam: Yes\n\n", 2), (b"X-Spam-Status: No\n\n", 1)])
def test_untagged_mail_passed_only_if_the_filter_never_says_ham(tag, judged):
    _, verdicts = read_own_mail([Mail("a", b"Subject: x\n\n", 0)], [Mail("b", tag, 0)])
    assert len(verdicts) == judged
