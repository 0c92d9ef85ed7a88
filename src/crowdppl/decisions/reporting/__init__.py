"""The HTML report: `sections` gathers what it says, and `page` fills the templates in."""
