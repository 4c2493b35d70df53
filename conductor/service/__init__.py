"""What a conductor does, apart from speaking HTTP. It keeps no state of its own."""
