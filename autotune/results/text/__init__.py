"""Reading tables of text: finding the header, the numbers and the columns of a tidy CSV."""
