"""A GPU plane has only kernels. Its ops, executions and steps are worked out here."""
