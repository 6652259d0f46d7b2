"""Results on disk: written with Arrow, kept as Parquet, read through DuckDB."""
