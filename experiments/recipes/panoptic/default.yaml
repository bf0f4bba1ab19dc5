# The calibrated energy, whose weights are the defaults of boxseg/structures/panoptic_recipe.py.
method: anneal
