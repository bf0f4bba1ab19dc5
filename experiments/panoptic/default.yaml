# The calibrated energy, whose weights are the defaults of boxseg/core/panoptic_recipe.py.
method: anneal
