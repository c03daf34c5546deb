"""Generated recordings, and an independent reader of the output."""
