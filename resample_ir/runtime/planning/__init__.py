"""From a graph to the plan of each call. That needs no device, and no data but what sets shapes."""
