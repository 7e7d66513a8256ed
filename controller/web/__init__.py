"""The front end of the app and of `tiphys report`: JavaScript modules and styles that need no build step.

`run/` shows one run, `report/` and `app/` are the two pages around it, and `common/` is what they all use.
"""
