"""What a VM asks for, and the rules that refuse and rank hosts for it."""
