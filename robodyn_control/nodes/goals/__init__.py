"""The way of a goal: from the action or the trajectory node, through the executor, to a driver."""
