"""Other programs' output, one format a file. `parse` in each takes text, for callers that ran the program."""
