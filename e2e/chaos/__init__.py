"""Crashes, faults and random histories against the real operator. See docs/reliability.md."""
