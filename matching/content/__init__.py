"""Pages and ads: reading them, and describing them by words, meaning and category."""
