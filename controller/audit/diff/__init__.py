"""`tiphys diff`: what differs between two runs. Start with `compare.py`.

"Before" is the run that is compared against, such as the last success, and "after" is the one that was asked about.
"""
