"""What backstay costs, measured beside a bare relay. See docs/performance.md."""
