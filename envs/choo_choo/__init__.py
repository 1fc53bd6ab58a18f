"""Choo Choo: set the switches, pick up passengers and deliver them to a station."""
