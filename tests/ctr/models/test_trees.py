import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from matching.ctr.features import Rows
from matching.ctr.models.scorers import Scorer
from matching.ctr.models.trees import boosted_arrays


def test_stored_trees_predict_as_scikit_learn_does_with_missing_numbers():
    random = np.random.default_rng(0)
    numbers = random.normal(size=(600, 3)).astype(np.float32)
    numbers[random.random(numbers.shape) < 0.2] = np.nan
    clicked = (numbers[:, 0] > 0) ^ np.isnan(numbers[:, 1])
    booster = HistGradientBoostingClassifier(max_iter=10).fit(numbers, clicked)
    scorer = Scorer("boosted", {"groups": np.empty((0, 2)), **boosted_arrays(booster, 10, clicked.mean())})
    np.testing.assert_allclose(scorer.logits(Rows(numbers, numbers, (), clicked)), booster.decision_function(numbers))
