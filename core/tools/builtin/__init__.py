"""The tools that come with turnlog: read, write, edit, grep, find, ls and bash."""
