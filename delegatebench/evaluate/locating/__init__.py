"""From outputs that disagree to the node, the smallest failing model and the cause."""
