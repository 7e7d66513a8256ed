"""`tiphys what-if` over a selection of runs: a verdict on each, and a tally of those."""
