"""The rules that rank hosts, a file for each."""
