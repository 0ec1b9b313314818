"""Tenants at work on a server that is under attack. run.py is the test."""
