"""The one reader of JSON records, for JSON Lines files and for topics alike."""
