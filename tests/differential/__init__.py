"""The same random steps on a real TORQUE and on the simulator, and what differs."""
