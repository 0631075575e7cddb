"""The papers' figures, in percent.

Junejo and Karim, "Robust personalizable spam filtering via local and global discrimination modeling" (2012).
Medlock, "An adaptive, semi-structured language model approach to spam filtering on a new corpus" (2006).
"""

_METHODS = ("dtwc", "nb", "me", "bw", "svm", "pssf1", "pssf2", "nb-ssl", "me-ssl", "bw-ssl", "svm-ssl")


def _by_method(*figures: float) -> dict[str, float]:
    return dict(zip(_METHODS, figures, strict=True))


# Tables 3, 4, 6, 7, 8 and 10: means over the inboxes.
ACCURACY = {
    "ECML-A": _by_method(90.29, 84.30, 69.76, 66.40, 71.69, 91.58, 95.80, 83.05, 84.13, 78.44, 71.69),
    "ECML-B": _by_method(78.01, 63.41, 69.81, 49.80, 59.70, 88.01, 79.63, 62.45, 84.88, 89.48, 59.70),
    "PU1": _by_method(98.27, 96.55, 96.89, 97.24, 96.21, 98.62, 98.27, 97.93, 99.65, 97.58, 96.21),
    "PU2": _by_method(97.18, 87.32, 94.36, 90.61, 88.26, 96.24, 97.18, 82.62, 99.06, 99.53, 88.26),
}
AUC = {
    "ECML-A": _by_method(96.10, 87.83, 83.21, 71.33, 80.79, 98.94, 99.16, 84.79, 84.57, 83.11, 80.24),
    "ECML-B": _by_method(82.29, 64.22, 83.52, 51.56, 70.47, 93.81, 86.31, 63.18, 90.91, 90.78, 67.71),
    "PU1": _by_method(99.65, 97.70, 99.48, 99.27, 99.51, 99.28, 99.28, 97.87, 99.89, 97.37, 98.66),
    "PU2": _by_method(97.06, 71.24, 96.65, 89.34, 93.60, 97.43, 96.46, 60.48, 99.63, 99.88, 93.00),
}
# Table 11: others' mean AUC on ECML-B.
OTHERS_ON_ECML_B = {"Kyriakopoulou and Kalamboukis (2006)": 95.08, "Cormack (2006)": 94.90}
# Tables 12 and 13: mean ranks among ten. They have one PSSF, and do not say which.
RANKS = {
    "accuracy": _by_method(7.40, 4.31, 5.04, 2.09, 3.31, 9.09, 9.09, 4.04, 8.36, 8.00, 3.31),
    "auc": _by_method(7.22, 3.29, 6.40, 2.04, 4.86, 9.13, 9.13, 3.02, 7.90, 7.31, 3.77),
}
# Table 14, on ECML-A: by messages swapped, the AUC of each of SWAP_METHODS.
SWAP_METHODS = ("dtwc", "pssf1", "pssf2", "nb", "me", "bw", "svm")
SWAP_AUC = {
    0: (96.10, 98.94, 99.16, 87.83, 83.21, 71.33, 80.79),
    100: (98.04, 98.77, 99.11, 95.84, 94.53, 82.73, 94.96),
    250: (98.72, 98.39, 99.02, 97.05, 97.36, 88.87, 97.70),
    500: (99.38, 98.41, 99.14, 98.01, 98.68, 92.91, 99.17),
    1500: (99.55, 98.56, 98.97, 97.82, 99.01, 98.11, 99.68),
}
# Table 15, on ECML-A, both users added up: by similarity, gray messages and the errors of DTWC and PSSF2.
GRAY = {
    0.5: (2914, 262, 111),
    0.6: (2125, 176, 79),
    0.7: (1210, 91, 56),
    0.8: (390, 29, 16),
    0.9: (105, 9, 2),
}
# Table 16, on ECML-A: by t', the terms and the AUC of PSSF1 and PSSF2.
SIZE = {
    0.0: (24777, 98.94, 99.16),
    0.05: (484, 98.80, 98.81),
    0.12: (147, 98.75, 98.88),
    0.2: (66, 97.77, 98.03),
    0.3: (26, 96.00, 96.84),
    0.35: (15, 93.75, 94.38),
    0.4: (9, 90.96, 91.69),
}
# Medlock: spam recall at a ham recall of 99.6.
GENSPAM = {
    "Training": {"nb": 15.56, "svm": 70.64, "blr": 81.05, "ilm-unigram": 73.40, "ilm": 83.31},
    "Adaptation": {"nb": 40.90, "svm": 91.47, "blr": 90.97, "ilm-unigram": 82.69, "ilm": 89.34},
    "Combined": {"nb": 41.03, "svm": 88.08, "blr": 90.21, "ilm-unigram": 95.73, "ilm": 96.74},
}
# Messages for training and in each test set, by which a corpus is recognised.
SHAPES = {(4000, 2500): "ECML-A", (100, 400): "ECML-B", (768, 331): "PU1", (497, 213): "PU2"}
