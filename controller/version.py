"""The version of this release. The build and the Makefile read it from here."""

VERSION = "0.1.0"
IMAGE = f"tiphys:{VERSION}"
