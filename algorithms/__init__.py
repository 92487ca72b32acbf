"""Distributed dictionary learning on netsim. In every array, a row is a sample or an atom."""
