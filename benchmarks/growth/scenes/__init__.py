"""One file for each group of features. Every file in this folder is loaded."""
