"""The compiled inner loops of the greedy search. They see only arrays, and know nothing of workers or files.

Codes are laid out as tiles by rows by 64 scores, and a run's histograms as tiles by classes by bins by 64 scores. The
histograms have one more bin, the last, for the rows whose score is missing.
"""
