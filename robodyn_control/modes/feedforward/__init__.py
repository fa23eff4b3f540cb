"""Feed-forward mode: its output, and what it learns of the stock controller's loop."""

from robodyn_control.modes.feedforward.mode import FeedforwardMode as FeedforwardMode
