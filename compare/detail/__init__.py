"""What the pictures and the Perfetto file need: each op's price, source line and place in time."""
