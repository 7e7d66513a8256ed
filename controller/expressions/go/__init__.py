"""The parts of Go's standard library whose output has to match Argo's."""
