"""The law ``servo``, which corrects position commands."""
