"""What the controller keeps in Argo's database: the archive, offloaded nodes, and locks."""
