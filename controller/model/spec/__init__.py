"""The fields of Argo's resources that Tiphys supports."""
