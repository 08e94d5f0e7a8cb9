"""Tables as code and as text."""
