"""Corrections that are learnt outside the control loop: the servo model, and iterative learning."""
