"""Monitors, which return verdicts, and the reactions to a fault."""
