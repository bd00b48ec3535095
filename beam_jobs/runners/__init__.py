"""Running a pipeline locally, on Spark or on Dataflow, and all that leans on Beam's internals."""
