"""Where things are kept: files, the run folder, and saved models."""
