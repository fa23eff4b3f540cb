"""Estimators of an arm's parameters. Nothing here imports a law or a model."""
