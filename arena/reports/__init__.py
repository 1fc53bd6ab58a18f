"""Results, and their forms: JSON, text, CSV and HTML."""
