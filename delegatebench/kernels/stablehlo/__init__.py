"""StableHLO ops that call no subgraph."""
