"""Click-through-rate models: features, training, calibration, saving and comparison."""
