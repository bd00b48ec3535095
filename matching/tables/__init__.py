"""Users' tables: reading any format, typing the columns, and writing them."""
