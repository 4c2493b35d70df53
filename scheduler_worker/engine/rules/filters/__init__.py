"""The rules that refuse hosts, a file for each."""
