"""The numbers that trade the greedy search's time against its memory. None of them changes a result."""

# What a worker keeps in memory.
MEMORY_SHARE = 0.68
"""The share of a worker's memory limit that the search plans to use. Dask starts to spill at 0.7."""
PROCESS_BYTES = 300 << 20
"""What Python, the libraries and the kernels take."""
SCORE_BYTES = 100
"""What each score's anchors, outputs, tie orders and bounds take."""
TABLE_CELLS = 1 << 22
"""Exact scores are kept in a table if there are at most this many."""
NARROW_COLUMNS = 32
"""Up to this many columns, a Euclidean code costs about as much to compute as to fetch from memory."""
NARROW_CODE_BYTES = 3_000_000_000
"""Such cheap codes are computed again, rather than kept, if they would take more than this."""
HISTOGRAM_BYTES = 2_000_000_000
"""The most that the histograms of the runs in progress may take."""
CACHED_ROWS, CACHED_HISTOGRAM_BYTES = 2048, 1 << 24
"""With this few rows, only as many runs advance together as have histograms that fit in the processor's cache."""
RECOUNTED_ROWS = 512
"""With this few rows and too many scores for a table, counting afresh is as quick as reading a kept histogram."""
RECENT_CODE_BYTES = 1 << 25
"""The same few scores come up in round after round, so a partition keeps this much of their codes."""
RECENT_DISTANCE_CELLS = 1 << 21
"""A worker keeps this many of the distances that it last read from a precomputed matrix on disk."""

# How the work is cut up.
SMALL_WORK = 20_000_000
"""With fewer codes than this, over all runs, a second thread costs more than it saves."""
PANEL_SCORES = 33 * 64
"""The most scores in a panel. A power of two would make the lines of a product evict each other from the cache."""
CHUNK_BYTES = 1 << 21
"""The size of a chunk of the score matrix."""
CELLS_AT_ONCE = 1 << 17
"""The exact scores that are computed at once for coding, so that they stay in the cache."""
ANCHOR_CELLS = 1 << 24
"""The cells of wide anchor rows that are copied to float64 at once."""
THREADED_TERMS = 1 << 26
"""A table of distances is computed on all of a worker's threads if its sums have this many terms."""
COLUMNS_PER_READ = 40
"""A distance over this many columns takes about as long as reading its code from the work folder."""
PRODUCTS_PER_STEP = 64
"""The products of two panels that a thread makes between two reports of progress."""
CODES_PER_STEP = 1 << 28
"""The codes that a partition computes between two reports of progress."""

# How many bins a score has, and how they are placed from the values of a few probe rows.
BINS_BY_ROWS = ((128, 32), (1024, 64), (8192, 128), (65535, 192), (float("inf"), 252))
"""Pairs of the most rows and the number of bins."""
HISTOGRAM_COUNTS = 1 << 27
"""Scores get fewer bins if one run's histograms would have more counts than this."""
PROBES_PER_BIN, LOG_PROBES = 8, 256
"""The probes for quantile bins and for logarithmic ones."""
FAR_PROBES = 16
"""Logarithmic bins also probe this many outlying rows, so that they reach into a heavy tail."""
