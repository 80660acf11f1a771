"""Joins the loop to the coverage resolver."""
