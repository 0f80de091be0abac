"""What was seen, done, paused and ignored, kept in SQLite."""
