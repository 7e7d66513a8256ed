"""`tiphys run`: the runtime that runs steps as processes on this machine. Start at run.py."""
