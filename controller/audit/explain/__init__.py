"""`tiphys explain`: why a workflow or a node ended as it did, or what it waits for, from its events alone.

`select_explainer` picks `decisions` for a workflow that Tiphys ran, and `recorded` for one that Argo ran. Both return
an `Explanation`. The text for each rule is in `sentences/rules.py`.
"""
