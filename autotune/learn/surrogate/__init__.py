"""The model of each variant's time, which labels problems that were not measured."""
