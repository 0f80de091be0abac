"""One way to drive a cluster, whether it is the simulator or a real TORQUE."""
