"""A model proposes lasting rules, and a deterministic gate admits or rejects them."""
