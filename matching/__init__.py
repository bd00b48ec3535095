"""The admatch library: logs to sessions and segments, text to categories and ranked ads. It never imports Beam."""
