"""Reasons about claims without any values: can they all hold, and may a handler join them?"""
