"""The protobuf subsets that we read. docs/contributing.md says how to regenerate `*_pb2`."""
