"""`tiphys record`: a log of what another controller does, from reads alone."""
