"""For each platform that needs one, a module whose `detect(work)` finds what no formula can."""
