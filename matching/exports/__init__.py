"""A finished run in the forms that other systems take. `formats.py` lists them."""
