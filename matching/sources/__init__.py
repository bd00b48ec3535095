"""Pages, ads and labels, read from the forms in which publishers have them."""
