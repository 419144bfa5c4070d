"""Files and frames, as blocks of rows."""
