"""What users store, as versioned schemas. Whatever a release wrote opens in every later one."""
