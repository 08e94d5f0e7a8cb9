"""The export of tables as a C header."""
