apiVersion: v2
name: tiphys
description: A controller that runs Argo Workflows' resources unchanged, and can say afterwards why everything happened.
type: application
version: 0.1.0  # A test keeps both equal to controller/version.py.
appVersion: 0.1.0
