"""From a request to a decision: choosing hosts, and searching when the first choices fail."""
