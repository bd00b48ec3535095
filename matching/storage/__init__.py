"""Where things are kept: files, users' tables and the run folder."""
