"""Growing a decision tree and turning it into a table."""
