import numpy as np
from scipy import sparse
from sklearn.naive_bayes import MultinomialNB

from matching.content import naive_bayes as bayes


def test_on_words_alone_it_is_multinomial_naive_bayes(monkeypatch):
    for name, value in {"WORD_WEIGHT": 1, "CONCENTRATION": 0, "PRIOR_WEIGHT": 0, "SMOOTHING": 6}.items():
        monkeypatch.setattr(bayes, name, value)
    counts = np.random.default_rng(0).poisson(1, (30, 8)).astype(float)
    classes, meaning = np.arange(30) % 3, np.ones((30, 1))
    ours = bayes.train(sparse.csr_array(counts), meaning, sparse.csr_array(np.eye(3)[classes]), np.zeros(3))
    theirs = MultinomialNB(alpha=6 * counts.sum(axis=0) / counts.sum(), fit_prior=False).fit(counts, classes)
    found = ours.probabilities(sparse.csr_array(counts), meaning).toarray()
    np.testing.assert_allclose(found, theirs.predict_proba(counts), atol=1e-5)


def test_without_a_known_word_the_embedding_decides_and_an_untaught_category_is_never_the_answer():
    classifier = bayes.train(sparse.csr_array(np.eye(2)), np.eye(2), sparse.csr_array(np.eye(2, 3)), np.zeros(3))
    found = classifier.probabilities(sparse.csr_array((2, 2)), np.array([[0.6, 0.8], [0, 0]])).toarray()
    odds = np.exp(bayes.CONCENTRATION * (0.8 - 0.6))
    np.testing.assert_allclose(found, [[1 / (1 + odds), odds / (1 + odds), 0], [0, 0, 0]])
