"""Pure mathematics: tails, codes and priors."""
