"""What runs: the Beam wiring around `matching`, and the command line."""
