"""Packing and unpacking artifacts. An archive holds one file or folder, under the step's name for it."""
