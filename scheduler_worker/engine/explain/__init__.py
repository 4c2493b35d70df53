"""Why a request was refused, and what would help."""
