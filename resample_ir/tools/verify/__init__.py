"""What `verify` compares, and how far apart two right answers may be."""
