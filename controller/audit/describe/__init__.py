"""Each event in a few words, for `tiphys events` and the other commands that list them."""
