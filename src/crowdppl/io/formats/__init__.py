"""From a file in any format to a `Table` of headings and cells."""
