"""Artifacts in S3, GCS, Azure Blob Storage or a local folder, through obstore."""
