"""Learns a position servo from commands and positions, in logs or as they come."""
