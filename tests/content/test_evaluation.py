import numpy as np
import pytest
from sklearn.metrics import accuracy_score, confusion_matrix, precision_recall_fscore_support

from matching.content.evaluation import Evaluation, cross_validate
from matching.content.settings import ContentSettings
from matching.errors import InputError


def test_the_figures_are_scikit_learns():
    truth, answers = np.random.default_rng(0).integers(3, size=(2, 50))
    evaluation = Evaluation(["a", "b", "c"], confusion_matrix(truth, answers))
    assert evaluation.accuracy == accuracy_score(truth, answers)
    theirs = precision_recall_fscore_support(truth, answers)[:3]
    np.testing.assert_allclose(evaluation.per_class.select("precision", "recall", "f_measure").to_numpy().T, theirs)
    assert evaluation.per_class["fp_rate"][0] == (answers[truth != 0] == 0).mean()


def test_each_text_is_tested_once_and_never_by_its_own_label(content):
    texts = {
        "b": ["golf putter", "golf swing", "golf course", "golf green"],
        "c": ["red wine", "white wine", "wine cellar", "wine tasting"],
        "d": ["golf swing lessons"],  # alone in its category, so no other fold can teach it
    }
    labels = content.labels(*({"category": name, "text": text} for name in texts for text in texts[name]))
    evaluation = cross_validate(labels, 2, ContentSettings(), 0)
    assert evaluation.categories == ["b", "c", "d"]
    assert evaluation.confusion.sum(axis=1).tolist() == [4, 4, 1]
    assert evaluation.confusion[1:].tolist() == [[0, 4, 0], [1, 0, 0]]


@pytest.mark.parametrize("folds", [1, 3])
def test_folds_that_the_labels_cannot_fill_are_refused(content, folds):
    labels = content.labels({"category": "a", "text": "golf"}, {"category": "b", "text": "wine"})
    with pytest.raises(InputError, match="number of labelled texts, which is 2"):
        cross_validate(labels, folds, ContentSettings(), 0)
