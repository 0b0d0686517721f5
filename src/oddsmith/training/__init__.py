"""From labelled rows to a model: splits, sampling, members, the stack, and how time is spent."""
