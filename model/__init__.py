"""What the math needs on a device. Pure: nothing here sees a profile."""

from .device_files import DEFAULT_DEVICE, built_in_devices, find_hardware, load_hardware
from .devices import Hardware
from .roofline import model_steps, theory_of
from .steps import Step, Steps, Tensor, load_steps, parse_steps

__all__ = [
    "DEFAULT_DEVICE",
    "Hardware",
    "Step",
    "Steps",
    "Tensor",
    "built_in_devices",
    "find_hardware",
    "load_hardware",
    "load_steps",
    "model_steps",
    "parse_steps",
    "theory_of",
]
