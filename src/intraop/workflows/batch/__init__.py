"""A whole study: its cases go to Dask's workers, and their results into a summary."""
