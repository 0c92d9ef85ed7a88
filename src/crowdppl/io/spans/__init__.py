"""From rows of offsets or of BIO tags to `Spans`."""
