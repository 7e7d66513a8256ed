"""The fields that apply to any kind of template, or to the workflow as a whole."""
