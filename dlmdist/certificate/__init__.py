"""All that the proof trusts: the draw, the codes, decoding, counting, the tails and verification."""
