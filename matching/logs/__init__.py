"""Bytes to requests, and requests to page views."""
