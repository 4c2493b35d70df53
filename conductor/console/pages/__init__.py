"""A page is a function from the cell and the query to what the template of its name shows."""
