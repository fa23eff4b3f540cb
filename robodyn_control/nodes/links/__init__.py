"""Links: the topics between a mode and its arm. The controller node is the same for all of them."""
