"""Many episodes together: finding, caching, summarising, comparing and gating them."""
