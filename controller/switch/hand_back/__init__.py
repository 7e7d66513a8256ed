"""`tiphys controller --hand-back`: leaving the running Workflows to Argo's controller, with no step repeated.

Argo goes on from each status. It cannot read the outputs of our pods, stop them, or follow a resource template that has
no pod, so this process does that for the steps that were under way. It reads the log, and never writes to it.
"""
