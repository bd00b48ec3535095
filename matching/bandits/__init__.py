"""Learning from clicks between runs: LinUCB, Gaussian-process policies and off-policy evaluation."""
