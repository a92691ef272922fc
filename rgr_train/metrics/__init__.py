"""Average precision, from boxes alone."""
