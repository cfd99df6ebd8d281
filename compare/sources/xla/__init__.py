"""XLA's programs, on any chip: the HLO gives the ops, their buffers and their work."""
