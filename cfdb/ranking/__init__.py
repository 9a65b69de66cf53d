"""From a request to a list: options, the blend of the sources, filters, boosts and explanations."""
