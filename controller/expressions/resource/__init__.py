"""A resource template's conditions and output queries."""
