"""Results as the arrays and conditions that the learner reads."""
