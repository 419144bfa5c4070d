"""The workers' side of the exact greedy search: each shard owns some sources and finds its best rule for each lane."""
