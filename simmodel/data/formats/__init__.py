"""The formats of data files. pandas parses their text, and NumPy and SciPy their arrays."""
