"""Questions about a whole profile: one module each for inspect, compute, memory and comm."""
