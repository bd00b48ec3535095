"""What people and other systems read from a finished run."""
