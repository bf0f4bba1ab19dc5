"""Open-set partitions by simulated annealing (Pham et al., 2018)."""
