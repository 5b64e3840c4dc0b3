"""Ours and the peer in one run: time, peak memory, quality and the ratio. See docs/performance.md."""
