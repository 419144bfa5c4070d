"""The workers' side of the greedy search. All that a worker keeps is a cache: a task's arguments decide its result."""
