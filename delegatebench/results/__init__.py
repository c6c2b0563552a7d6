"""The stored records, and reading them back."""
