"""Feature builders. Their fitted state is plain data, and each output names its source columns."""
