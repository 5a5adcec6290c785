"""Which crash images to try, and trying them."""
