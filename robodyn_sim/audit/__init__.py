"""Would robodyn help this arm? The answer from a log of its commands and positions, and its report."""
