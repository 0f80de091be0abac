"""The site's config, and the checks on the files that steer the daemon."""
