"""The HTML report: saved results as one page that works offline."""
