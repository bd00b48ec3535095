"""Beam transforms, each a few lines around a plain function of `matching`."""
