"""The state of a scaled model: a step and a head that learn together."""
