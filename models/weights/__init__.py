"""The weights that ship with boxseg."""
