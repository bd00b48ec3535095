"""Compiled building blocks that several parts share: byte operations, and stable hashes of text."""
