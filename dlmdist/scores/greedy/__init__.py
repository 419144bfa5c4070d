"""The kernels of the exact greedy search. docs/greedy.md explains the method.

A *source* (a centre, a pair of anchors or a column) gives each row a score. Its low side makes the rules that fire
below a border's score, and its high side those that fire above. A *lane* is one run of the search. Codes are laid out
as tiles by rows by 64 sources, and a lane's histograms as tiles by classes by buckets by 64 sources. The last bucket
holds the missing scores.
"""
