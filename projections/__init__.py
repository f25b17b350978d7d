"""What the events mean: pure folds, with no I/O."""
