"""Which runs each study asks for, and the papers' numbers to set beside them."""
