"""Results as text. A view says what to show for a command; a renderer says how, in one format."""
