"""Model files, and the migrations from their older formats."""
