"""The command line's client of `tiphys serve`. `connection` sends the requests, and `messages` has the answers."""
