"""What every transformer shares: the interfaces of a step and a function, and the base class."""
