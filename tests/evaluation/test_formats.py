import gzip
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milterd.core.errors import MilterdError
from milterd.evaluation.formats import PU_TEST, read_corpora, read_corpus
from tests.evaluation import samples
from tests.evaluation.samples import write

EMS = """<MESSAGE>
<FROM> ac.uk </FROM>
<TO>
</TO>
<SUBJECT>
<TEXT_NORMAL> Tea & cake </TEXT_NORMAL>
</SUBJECT>
<MESSAGE_BODY>
<TEXT_NORMAL>
1 < 2 , &NAME
</TEXT_NORMAL>
</MESSAGE_BODY>
</MESSAGE>
"""


def bags(path):
    corpus = read_corpus(str(path))
    counts = (dict(zip(*(part.tolist() for part in item.bag), strict=True)) for item in corpus.items)
    return dict(zip(corpus.is_spam.tolist(), counts, strict=True))


@pytest.mark.parametrize(
    "content",
    [
        b"1 3:2 7:1\n-1 5:1\n",
        b"\xef\xbb\xbf1 3:2 7:1\r\n\r\n-1\t5:1 ",
        b"# a comment\n+1 qid:4 7:1.0 3:1 3:1 9:0 # another\n-1.0 5:1e0\n",
        b"1 3:2 7:1\n0 5:1\n",
        gzip.compress(b"1 3:2 7:1\n-1 5:1\n"),
    ],
)
def test_svmlight_as_people_save_it(tmp_path, content):
    (tmp_path / "mail.tf").write_bytes(content)
    assert bags(tmp_path / "mail.tf") == {True: {3: 2, 7: 1}, False: {5: 1}}


@given(st.dictionaries(st.integers(0, 2**32 - 1), st.integers(1, 10**9)))
def test_svmlight_gives_back_what_was_written(tmp_path_factory, counts):
    line = " ".join(["1", *(f"{word}:{count}" for word, count in counts.items())])
    assert bags(write(tmp_path_factory.getbasetemp() / "round.tf", line)) == {True: counts}


@given(
    st.sampled_from(["x.tf", "x_GEN.ems"]),
    st.lists(
        st.sampled_from([*EMS.split(), "1", "-1", "0", ":", "9" * 11, " ", "\n", "ham", "\0", "e", "#"])
    ),
)
def test_any_file_is_read_or_refused_in_plain_words(tmp_path_factory, name, pieces):
    write(tmp_path_factory.getbasetemp() / "x_SPAM.ems", EMS)
    with suppress(MilterdError):
        assert len(read_corpus(write(tmp_path_factory.getbasetemp() / name, "".join(pieces))))


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("a.tf", "1 1:1\n\n2 1:1\n", "a.tf:3: the label is '2'"),
        ("a.tf", "1 1:1\n-1 1:x\n", "a.tf:2: '1:x' is not WORD:COUNT"),
        ("a.tf", "1 1:-3\n", "a.tf:1: '1:-3'"),
        ("a.tf", "1 4294967296:1\n", "a.tf:1: a word's number is above"),
        ("a.tf", "1 1:1\n0 1:1\n-1 1:1\n", "a.tf:2: 0 marks a message without a label"),
        ("a.tf", "\n", "a.tf holds no messages"),
        ("index", "spam\n", "index:1: expected 'ham PATH'"),
        ("index", "\nham gone.eml\n", "index:2: .*gone.eml: No such file"),
        ("a_GEN.ems", EMS + "stray\n", "a_GEN.ems:14: expected <MESSAGE>"),
        ("a_GEN.ems", EMS + "<MESSAGE>\n" + EMS, "a_GEN.ems:14: this <MESSAGE> is never closed"),
        ("a_GEN.ems", EMS.replace("</SUBJECT>", ""), "a_GEN.ems:1: this message's <SUBJECT> is never closed"),
        ("a_GEN.ems", EMS, "a_SPAM.ems: No such file"),
        ("a_GEN.ems", "", "a_GEN.ems holds no messages"),
        ("a.ems", EMS, "must end in _GEN.ems or _SPAM.ems"),
        ("part/1legit.txt", "Subject: 1\n\n2 three\n", "1legit.txt:3: a PU file holds only word numbers"),
        ("part/notes.txt", "", "neither ham/ and spam/ nor"),
    ],
)
def test_a_malformed_file_is_named_with_its_line(tmp_path, name, content, complaint):
    write(tmp_path / name, content)
    with pytest.raises(MilterdError, match=complaint):
        read_corpus(str(tmp_path / name.partition("/")[0]))


def test_either_genspam_file_brings_the_other_once(tmp_path):
    paths = [write(tmp_path / f"test_{label}.ems", EMS) for label in ("GEN", "SPAM")]
    (corpus,) = read_corpora(paths, PU_TEST)
    assert sorted(corpus.is_spam) == [False, True]
    assert corpus.items[0].given[:3] == ("Tea & cake", "1 < 2 , &NAME", {"from": "ac.uk"})


def test_a_pu_folder_splits_seven_parts_to_three(tmp_path):
    training, test = read_corpus(samples.pu(tmp_path)), read_corpus(str(tmp_path), PU_TEST)
    assert (len(training), training.is_spam.sum(), len(test), test.is_spam.sum()) == (42, 21, 18, 9)
    assert not {item.source for item in training.items} & {item.source for item in test.items}


def test_enron_comes_in_the_order_of_its_names_and_needs_no_empty_line(tmp_path):
    for name in ("ham/0001.ham.txt", "spam/0002.spam.txt", "ham/0003.ham.txt"):
        write(tmp_path / name, "Subject: gas\nnote: see below\n")
    corpus = read_corpus(str(tmp_path))
    assert corpus.is_spam.tolist() == [False, True, False]
    assert corpus.items[0].given.body.strip() == "note: see below"


def test_a_trec_index_keeps_its_order_and_points_from_its_own_folder(tmp_path):
    for name in ("first", "the second"):
        write(tmp_path / "data" / name, f"Subject: {name}\n\n")
    corpus = read_corpus(write(tmp_path / "full/index", "Spam ../data/the second\r\nham ../data/first\r\n"))
    assert [item.given.subject for item in corpus.items] == ["the second", "first"]
    assert corpus.is_spam.tolist() == [True, False]
