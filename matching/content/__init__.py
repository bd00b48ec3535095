"""Describing pages and ads by words, meaning and category."""
