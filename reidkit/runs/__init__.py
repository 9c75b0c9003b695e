"""From what a store holds to names, identities and rankings. Nothing here decodes video."""
