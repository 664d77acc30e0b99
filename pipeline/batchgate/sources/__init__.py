"""From a batch folder to typed Parquet, and through dlt into the candidate."""
