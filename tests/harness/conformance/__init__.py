"""Run workflows on the test cluster, and compare what the controller made of them with what was expected."""
