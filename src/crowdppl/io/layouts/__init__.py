"""From a `Table` in any layout to a row an answer."""
