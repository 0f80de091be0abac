"""Reading Moab and Maui, and the commands that release their holds."""
