"""The kinds of CTR model. Each has a `Learner`, which fits a `Scorer`: plain arrays that NumPy alone can run."""
