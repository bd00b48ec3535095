"""The user × page matrix and its K-Means clusters."""
