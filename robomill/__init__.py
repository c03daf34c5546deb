"""Check robot demonstrations, merge them frame-exactly, and prepare them for training."""
