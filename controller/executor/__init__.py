"""What runs inside pods: `tiphys-exec` in wrapper/, and Python for artifacts and large outputs."""
