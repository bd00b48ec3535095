"""Page views to users, sessions and page statistics."""
