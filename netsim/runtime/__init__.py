"""The network in motion: the virtual-time loop, sites, and the two engines."""
