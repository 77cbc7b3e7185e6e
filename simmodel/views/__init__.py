"""Presents results to people: tables in the terminal, and the HTML report."""
