"""Offline training, in simulation, of the networks that the laws start from."""
