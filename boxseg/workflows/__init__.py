"""What each command does, as a plain function."""
