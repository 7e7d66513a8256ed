"""Creating nodes, and the arguments, artifacts and outputs that pass between them."""
