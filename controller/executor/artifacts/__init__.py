"""Loading and saving artifacts, for pods and local runs alike. Start at transfer.py."""
