"""Named lists, experiments between their variants, and what came of showing them."""
