"""The demo: its run, and its pictures."""
