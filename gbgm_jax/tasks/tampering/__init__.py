"""Document tampering detection (GBGM, Table VII)."""
