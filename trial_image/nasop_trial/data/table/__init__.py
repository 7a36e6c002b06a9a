"""CSV, TSV and Parquet files. Its modules are imported one by one, as Arrow is slow to load."""
