"""Reading TORQUE 2.5 to 6.1: its commands, pbs_python, and the parsers for their output."""
