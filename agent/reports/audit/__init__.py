"""The layer rubrics, judged on the manifest, the SQL tree, the results and the warehouse."""
