"""Reading CSV, JSON and YAML files, and our own records in them."""
