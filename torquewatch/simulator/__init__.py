"""A small cluster that answers TORQUE's, Maui's and Moab's commands, for the demo and the tests."""
