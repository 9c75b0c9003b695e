"""Names, identities and sighting events from tracks."""
