"""The network at rest: graphs, weights, link models, faults and the ledger."""
