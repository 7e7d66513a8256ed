"""`tiphys simulate` and `tiphys what-if`: running a workflow in virtual time, against a recorded run and assumptions.

Start with `simulator.py`, which connects the loop in `virtual_time.py` to the fake cluster in `fakes/`.
"""
