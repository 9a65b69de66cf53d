"""What the asker has bought, and when it is due again."""
