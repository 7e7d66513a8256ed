"""The functions under `sprig.`."""
