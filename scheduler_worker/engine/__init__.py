"""The pure core: a request and a view of the fleet go in, a decision comes out."""
