"""The job's steps as plain functions, which the pipeline and the Python API both call."""
