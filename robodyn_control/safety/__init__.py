"""Monitors, the output stage, the fall-back, and the log of a fault."""
