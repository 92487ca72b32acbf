"""How learning travels. A scheme moves sums or parameters between sites, for any model."""
