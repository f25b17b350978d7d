"""`Recording`: a logged session as a regression test."""
