"""One module per outside framework. None is imported until it is used."""
