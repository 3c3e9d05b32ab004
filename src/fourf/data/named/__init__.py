"""The data sets and pictures that are known by name."""
