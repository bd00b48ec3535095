"""The risks of a page: what it holds that advertisers would not appear beside."""
