"""From a contract's text to a `Program`, in which every name and type is settled."""
