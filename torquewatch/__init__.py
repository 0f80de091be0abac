"""A watchdog for TORQUE clusters scheduled by Moab or Maui."""

__version__ = "0.2.0"
