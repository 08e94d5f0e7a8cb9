"""The exports for GiMMiK."""
