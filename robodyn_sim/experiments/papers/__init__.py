"""The experiments of both papers, the verdict on each claim, and the report."""
