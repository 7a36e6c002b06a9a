"""`nasop init`: a commented manifest to start from, for a script or a table."""
