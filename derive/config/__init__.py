"""The steps of a whole decoder, from its Hugging Face config.json."""

from .document import ConfigOptions, read_config, steps_of_config

__all__ = ["ConfigOptions", "read_config", "steps_of_config"]
