"""What the numeric code of every subject shares: arrays in, arrays out."""
